cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame, Kernel
from nmpy.engine.math.simd cimport SIMD_WIDTH, allocate_simd_vectors

ctypedef unsigned long long CompartmentMask  # one bit per compartment


cdef enum:
    MASK_BIT_COUNT = 64
    # multiple of `absolute_tolerance` by which a trial amount may be negative
    NEGATIVE_AMOUNT_TOLERANCE = 1000


# The ODE right-hand side over one interval. A vector is `size` duals, padded to `block_count` SimdVectors. A
# position is a fraction of the interval. `frame`, `kernel`, `is_on` and `inflow` are borrowed; the caller's
# arena owns the buffers. `evaluate_rates` returns a Status, and sets `failure_compartment` on NOT_FINITE.
@cython.final
cdef class RightHandSide:
    cdef KernelFrame* frame
    cdef const Kernel* kernel
    cdef const int* is_on
    cdef int size
    cdef int capacity        # doubles in the longest vector
    cdef int entry_count
    cdef int* targets
    cdef int* sources
    cdef double relative_tolerance
    cdef double absolute_tolerance

    cdef int stride
    cdef int tangent_count
    cdef int block_count
    cdef bint are_all_on
    cdef const double* inflow
    cdef double start, length, min_time, max_time
    cdef double* saved_amounts
    cdef double* saved_rates
    cdef double* saved_time

    cdef double* time
    cdef double* scratch
    cdef double* jacobian    # (size, size), row-major
    cdef double* weights
    cdef int failure_compartment         # of the last non-finite rate

    cdef void enter_interval(
        self, const double* inflow, double start, double end, bint is_time_frozen
    ) noexcept nogil
    cdef void leave_interval(self) noexcept nogil
    cdef void set_frame_inputs(self, double position, double* amounts, double* rates) noexcept nogil
    cdef int evaluate_rates(self, double position, double* amounts, double* rates) noexcept nogil
    cdef bint clamp_negative_amounts(self, const double* amounts) noexcept nogil
    cdef void compute_jacobian(self, double position, double* amounts) noexcept nogil
    cdef double estimate_fastest_rate(
        self, const double* amounts, CompartmentMask exact_compartments
    ) noexcept nogil
    cdef void set_error_weights(self, const double* before, const double* after) noexcept nogil
    cdef double compute_squared_norm(self, const double* vector) noexcept nogil
    cdef int find_largest_error(self, const double* vector) noexcept nogil

    cdef inline double get_time(self, double position) noexcept nogil:
        return min(max(self.start + position * self.length, self.min_time), self.max_time)


cdef inline bint is_selected(CompartmentMask selection, int compartment) noexcept nogil:
    return compartment < MASK_BIT_COUNT and selection >> compartment & 1


cdef inline double compute_time_margin(double start, double end) noexcept nogil:
    """Return the minimum distance of T from the interval's ends, where $DES may be discontinuous."""
    return min(4 * DBL_EPSILON * max(fabs(start), fabs(end)), 0.5 * (end - start))


cdef inline double* allocate_state_vectors(Arena arena, RightHandSide rhs, int count) except NULL:
    return <double*>allocate_simd_vectors(arena, count * rhs.capacity // SIMD_WIDTH)
