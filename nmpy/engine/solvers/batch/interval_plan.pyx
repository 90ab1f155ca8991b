"""Replaces the solver in a pass without derivatives, so that several passes can be solved in a batch.

The first pass records the intervals, and the effect of the events between them on the amounts. After the
batch is solved, a second pass replays the results. Only the solver and $ERROR may therefore read the amounts.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from nmpy.engine.core.arena cimport reserve_capacity
from nmpy.engine.core.kernel cimport OUT_OF_MEMORY, OK
from nmpy.engine.core.model_data cimport ModelData

cdef size_t MAX_VALUE_COUNT = 1 << 20  # a larger plan falls back to the scalar solver


@cython.final
cdef class IntervalPlan:
    def __init__(self, ModelData model_data):
        self.arena = Arena()
        self.compartment_count = model_data.compartment_count
        self.scalar_count, self.dual_count = model_data.scalar_count, model_data.dual_count
        self.interval_stride = (
            <int>INTERVAL_VECTOR_COUNT * self.compartment_count + self.scalar_count + self.dual_count
        )
        self.retained_fractions = self.arena.allocate_doubles(self.compartment_count + 1)

    def __dealloc__(self):
        free(self.intervals)
        free(self.values)

    cdef void start_recording(self) noexcept nogil:
        self.is_recording = True
        self.interval_count = 0

    cdef void start_replay(self) noexcept nogil:
        self.is_recording = False
        self.replayed_count = 0

    cdef void mark_emptied(self, int compartment) noexcept nogil:
        self.retained_fractions[compartment] = 0

    cdef int advance_interval(
        self, const KernelFrame* frame, const int* is_on, const double* inflow, double start, double end
    ) noexcept nogil:
        if self.is_recording:
            return self.add_interval(frame, is_on, inflow, start, end)
        memcpy(
            frame.amounts, self.get_vector(self.replayed_count, END_AMOUNTS),
            self.compartment_count * sizeof(double)
        )
        self.replayed_count += 1
        return OK

    cdef int add_interval(
        self, const KernelFrame* frame, const int* is_on, const double* inflow, double start, double end
    ) noexcept nogil:
        """Record an interval and zero the amounts, which then accumulate the next ADDED_AMOUNTS."""
        cdef int interval_index = self.interval_count, i
        cdef size_t required_count = (interval_index + 1) * self.interval_stride
        if not (
            required_count <= MAX_VALUE_COUNT
            and reserve_capacity(
                <void**>&self.intervals, &self.interval_capacity, interval_index + 1, sizeof(PlannedInterval)
            )
            and reserve_capacity(<void**>&self.values, &self.value_capacity, required_count, sizeof(double))
        ):
            return OUT_OF_MEMORY
        self.interval_count += 1
        self.intervals[interval_index] = PlannedInterval(start, end, frame[0])
        for i in range(self.compartment_count):
            self.get_vector(interval_index, RETAINED_FRACTIONS)[i], self.retained_fractions[i] = (
                self.retained_fractions[i], 1
            )
            self.get_vector(interval_index, ADDED_AMOUNTS)[i], frame.amounts[i] = frame.amounts[i], 0
            self.get_vector(interval_index, INFUSION_RATES)[i] = 0 if inflow == NULL else inflow[i]
            self.get_vector(interval_index, IS_ON)[i] = is_on[i] != 0
        cdef KernelFrame* stored_frame = self.get_frame(interval_index)
        memcpy(stored_frame.scalars, frame.scalars, self.scalar_count * sizeof(double))
        memcpy(stored_frame.duals, frame.duals, self.dual_count * sizeof(double))
        return OK

    cdef KernelFrame* get_frame(self, int interval_index) noexcept nogil:
        """Return the frame recorded for $DES. It is valid until the next `add_interval`."""
        cdef KernelFrame* frame = &self.intervals[interval_index].frame
        frame.scalars = self.get_vector(interval_index, INTERVAL_VECTOR_COUNT)
        frame.duals = frame.scalars + self.scalar_count
        return frame
