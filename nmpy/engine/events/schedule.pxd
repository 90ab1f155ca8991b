# An unordered list of pending events, each with two duals: its time and its infusion rate. The schedule owns
# this memory. `add_event` invalidates pointers to it, and `remove_event` moves the last event to the freed
# index.

cimport cython
from libc.math cimport INFINITY, nextafter

from nmpy.engine.core.model_data cimport ABSENT
from nmpy.engine.core.time_tolerance cimport compute_time_tolerance


cdef struct PendingEvent:
    bint is_dose     # False for the end of an infusion
    int compartment  # 0-based
    int record       # the dose record
    int dose_number  # 0 for the record's own dose, then 1, 2, ... for additional doses
    double lag


@cython.final
cdef class EventSchedule:
    cdef PendingEvent* events
    cdef double* duals
    cdef size_t capacity
    cdef int max_stride, count
    cdef int suspended_count  # events below this index are not processed

    cdef bint reserve_event(self) noexcept nogil
    cdef void remove_event(self, int index) noexcept nogil

    cdef inline int add_event(self, PendingEvent event) noexcept nogil:
        """Append `event` and return its index, or ABSENT if out of memory. The caller sets its duals."""
        if <size_t>self.count == self.capacity and not self.reserve_event():
            return ABSENT
        self.events[self.count] = event
        self.count += 1
        return self.count - 1

    cdef inline double* get_event_time(self, int index) noexcept nogil:
        return self.duals + 2 * index * self.max_stride

    cdef inline double* get_infusion_rate(self, int index) noexcept nogil:
        return self.duals + (2 * index + 1) * self.max_stride

    cdef inline double get_sort_key(self, int index) noexcept nogil:
        """Return the event time, shifted to break ties with a record.

        In NONMEM, lagged and additional doses precede a record at the same time.
        """
        cdef double time = self.get_event_time(index)[0]
        if self.events[index].is_dose and self.events[index].dose_number == 0:
            return nextafter(time, -INFINITY)  # NONMEM compares TIME + ALAG with no tolerance
        return (
            time - compute_time_tolerance(time)
            if self.events[index].is_dose
            else time + compute_time_tolerance(time)
        )

    cdef inline int find_earliest_event(self, bint doses_only) noexcept nogil:
        """Return the index of the unsuspended event with the smallest sort key, or ABSENT."""
        cdef int index, earliest_index = ABSENT
        for index in range(self.suspended_count, self.count):
            if doses_only and not self.events[index].is_dose:
                continue
            if earliest_index == ABSENT or self.get_sort_key(index) < self.get_sort_key(earliest_index):
                earliest_index = index
        return earliest_index
