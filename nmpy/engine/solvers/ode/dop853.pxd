cimport cython

from nmpy.engine.solvers.ode.exponential_decay cimport ExponentialDecaySolver
from nmpy.engine.solvers.ode.right_hand_side cimport RightHandSide, CompartmentMask


# Consecutive interior stages whose rates are of order 4 or more.
cdef enum:
    FIRST_ACCURATE_STAGE = 5
    ACCURATE_STAGE_COUNT = 6


# Vectors and positions are those of RightHandSide; `fraction` is the step size relative to the interval.
# `take_step` writes `end` and returns the Status of $DES. The caller's arena owns the buffers.
@cython.final
cdef class DormandPrince:
    cdef RightHandSide rhs
    cdef ExponentialDecaySolver decay_solver
    cdef int status      # of the last stage evaluated
    cdef double* stage_rates  # one vector per stage; the caller evaluates the first
    cdef double* error

    cdef int take_step(
        self, const double* state, double position, double fraction, const CompartmentMask* replayed_mask,
        double* end
    ) noexcept nogil
    cdef double estimate_error(self, const double* state, const double* end, double fraction) noexcept nogil
