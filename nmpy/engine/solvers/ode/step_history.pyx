"""Records the steps of a pass over a subject, for replay at perturbed parameters."""

cimport cython
from libc.math cimport fabs
from libc.stdlib cimport free

from nmpy.engine.core.arena cimport reserve_capacity

cdef double MAX_INTERVAL_CHANGE = 0.05  # of the start and of the length, relative to the length


@cython.final
cdef class StepHistory:
    """`begin_interval` and `add_step` return False if allocation fails."""

    def __dealloc__(self):
        free(self.intervals)
        free(self.steps)

    cdef void clear_steps(self) noexcept nogil:
        self.interval_count = self.step_count = 0

    cdef bint begin_interval(self, size_t key) noexcept nogil:
        """Start recording under `key`, and discard the steps of this and all greater keys."""
        if key < self.interval_count:
            self.interval_count, self.step_count = key, self.intervals[key].first_step
        if not reserve_capacity(
            <void**>&self.intervals, &self.interval_capacity, key + 1, sizeof(RecordedInterval)
        ):
            return False
        while self.interval_count <= key:
            self.intervals[self.interval_count] = RecordedInterval(0, 0, self.step_count)
            self.interval_count += 1
        return True

    cdef bint add_step(self, RecordedStep step) noexcept nogil:
        if not reserve_capacity(
            <void**>&self.steps, &self.step_capacity, self.step_count + 1, sizeof(RecordedStep)
        ):
            return False
        self.steps[self.step_count] = step
        self.step_count += 1
        return True

    cdef void end_interval(self, double start, double length) noexcept nogil:
        self.intervals[self.interval_count - 1].start = start
        self.intervals[self.interval_count - 1].length = length

    cdef const RecordedStep* find_steps(self, size_t key, double start, double length) noexcept nogil:
        """Return the first step under `key`, or NULL if the interval differs. The last step ends at 1."""
        if key >= self.interval_count:
            return NULL
        cdef const RecordedInterval* interval = self.intervals + key
        if max(fabs(interval.start - start), fabs(interval.length - length)) > MAX_INTERVAL_CHANGE * length:
            return NULL
        return self.steps + interval.first_step
