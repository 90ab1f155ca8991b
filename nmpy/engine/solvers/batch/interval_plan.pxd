cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame


# The vectors stored per interval, each with one double per compartment.
cdef enum IntervalVector:
    RETAINED_FRACTIONS     # 0 if the preceding events emptied the compartment, else 1
    ADDED_AMOUNTS    # by the preceding events
    INFUSION_RATES
    IS_ON
    END_AMOUNTS  # written by the batch solver
    INTERVAL_VECTOR_COUNT


# An interval between two events.
cdef struct PlannedInterval:
    double start, end
    KernelFrame frame


# The intervals of one pass without derivatives. Owns copies of all recorded data; pointers into it are valid
# until the next `add_interval`, which returns OUT_OF_MEMORY if the plan cannot grow.
@cython.final
cdef class IntervalPlan:
    cdef Arena arena
    cdef int compartment_count, scalar_count, dual_count
    cdef size_t interval_stride      # doubles per interval: its vectors, then the frame's scalars and duals
    cdef PlannedInterval* intervals
    cdef double* values
    cdef size_t interval_capacity, value_capacity
    cdef int interval_count
    cdef int replayed_count      # intervals replayed in this pass
    cdef bint is_recording
    cdef double* retained_fractions      # since the previous interval

    cdef void start_recording(self) noexcept nogil
    cdef void start_replay(self) noexcept nogil
    cdef void mark_emptied(self, int compartment) noexcept nogil
    cdef int advance_interval(
        self, const KernelFrame* frame, const int* is_on, const double* inflow, double start, double end
    ) noexcept nogil
    cdef int add_interval(
        self, const KernelFrame* frame, const int* is_on, const double* inflow, double start, double end
    ) noexcept nogil
    cdef KernelFrame* get_frame(self, int interval_index) noexcept nogil

    cdef inline double* get_vector(self, int interval_index, IntervalVector vector) noexcept nogil:
        return self.values + interval_index * self.interval_stride + <int>vector * self.compartment_count
