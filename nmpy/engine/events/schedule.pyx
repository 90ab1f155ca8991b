"""Pending events between records: lagged doses, additional doses and ends of infusions."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from nmpy.engine.core.arena cimport reserve_capacity


@cython.final
cdef class EventSchedule:
    """A growable list of pending events, whose duals have at most `max_stride` elements."""

    def __init__(self, int max_stride):
        self.max_stride = max_stride

    def __dealloc__(self):
        free(self.events)
        free(self.duals)

    cdef bint reserve_event(self) noexcept nogil:
        cdef size_t capacity = self.capacity
        return reserve_capacity(
            <void**>&self.events, &capacity, self.count + 1, sizeof(PendingEvent)
        ) and reserve_capacity(
            <void**>&self.duals, &self.capacity, self.count + 1, 2 * self.max_stride * sizeof(double)
        )

    cdef void remove_event(self, int index) noexcept nogil:
        self.count -= 1
        if index < self.count:
            self.events[index] = self.events[self.count]
            memcpy(
                self.get_event_time(index),
                self.get_event_time(self.count),
                2 * self.max_stride * sizeof(double),
            )
