cimport cython
from libc.math cimport fabs

from nmpy.engine.solvers.ode.right_hand_side cimport RightHandSide, CompartmentMask


# Detects compartments with dA/dt = k A, k < 0, during one step. Vectors are those of RightHandSide. The
# caller's arena owns the buffers. A candidate that fails a check is removed from `exact_compartments`.
@cython.final
cdef class ExponentialDecaySolver:
    cdef RightHandSide rhs
    cdef int candidate_count
    cdef int* compartments   # the candidates, whose rates depend on no other compartment
    cdef double* rate_constants       # per candidate, at the start of the step
    cdef double tolerance
    cdef CompartmentMask exact_compartments

    cdef void begin_step(
        self, const double* state, const double* rates, const CompartmentMask* replayed_mask
    ) noexcept nogil
    cdef void check_derivatives(
        self, const double* state, const double* rates, const double* stage, const double* stage_rates
    ) noexcept nogil
    cdef void solve_exactly(
        self, const double* state, const double* rates, double time, double* end
    ) noexcept nogil
    cdef void zero_error_weights(self) noexcept nogil


cdef inline void check_decay_values(
    ExponentialDecaySolver decay_solver, const double* stage, const double* rates
) noexcept nogil:
    """Reject each candidate whose ratio of rate to amount at `stage` differs from its rate constant."""
    cdef int index, offset
    cdef double residual
    for index in range(decay_solver.candidate_count):
        offset = decay_solver.compartments[index] * decay_solver.rhs.stride
        residual = rates[offset] - decay_solver.rate_constants[index] * stage[offset]
        if not fabs(residual) <= decay_solver.tolerance * fabs(rates[offset]):
            decay_solver.exact_compartments &= ~(<CompartmentMask>1 << decay_solver.compartments[index])
