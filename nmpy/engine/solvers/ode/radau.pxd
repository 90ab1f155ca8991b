cimport cython

from nmpy.engine.solvers.ode.right_hand_side cimport RightHandSide


cdef enum:
    STAGE_COUNT = 3


# Vectors and positions are those of RightHandSide; `fraction` is the step size relative to the interval.
# `take_step` returns the Status of $DES; `result` is valid only if `iteration_count` > 0. The caller's arena
# owns the buffers.
@cython.final
cdef class Radau:
    cdef RightHandSide rhs
    cdef double last_fraction    # of the preceding accepted step, or 0 if there is none
    cdef int iteration_count          # Newton iterations of the last step, or 0 if they did not converge
    # Three vectors each.
    cdef double* increments      # from the state to each stage
    cdef double* last_increments
    cdef double* transformed
    cdef double* stage_rates
    cdef double* corrections
    cdef double* error
    cdef double* real_matrix
    cdef double* complex_matrix  # as a real matrix of twice the dimension
    cdef int* pivots
    cdef double* complex_vector            # real and imaginary parts, without padding between them

    cdef bint factorise_matrices(self, double length) noexcept nogil
    cdef void predict_increments(self, double fraction) noexcept nogil
    cdef int apply_newton_iteration(
        self, const double* state, double position, double fraction, double* end
    ) noexcept nogil
    cdef void solve_corrections(self) noexcept nogil
    cdef double compute_correction_norm(self, const double* state, const double* result) noexcept nogil
    cdef int take_step(
        self, const double* state, double position, double fraction, int min_iterations, double* result
    ) noexcept nogil
    cdef double filter_error(self, const double* start_rates, double length) noexcept nogil
    cdef double estimate_error(
        self, const double* state, const double* start_rates, double position, double fraction
    ) noexcept nogil
    cdef void accept_step(self, double fraction) noexcept nogil
