cimport cython
from cpython.pythread cimport PyThread_type_lock


# Thread-safe: both methods hold `lock`, which the queue owns.
@cython.final
cdef class SubjectQueue:
    cdef PyThread_type_lock lock
    cdef int next_subject, stop
    cdef int range_divisor  # a range holds 1 + (remaining subjects) // range_divisor subjects

    cdef bint take_range(self, int* start, int* stop) noexcept nogil
    cdef void discard_remaining(self) noexcept nogil
