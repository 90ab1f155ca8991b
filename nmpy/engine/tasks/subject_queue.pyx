"""Distributes ascending ranges of subject indices to threads, without the GIL."""

cimport cython
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock
)

cdef int RANGES_PER_THREAD = 4


@cython.final
cdef class SubjectQueue:
    def __cinit__(self, int start, int stop, int thread_count=1):
        self.next_subject, self.stop = start, stop
        self.range_divisor = RANGES_PER_THREAD * thread_count + 1
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef bint take_range(self, int* start, int* stop) noexcept nogil:
        """Set the next half-open range; False if empty. Ranges shrink, to balance the threads' load."""
        PyThread_acquire_lock(self.lock, WAIT_LOCK)
        start[0] = self.next_subject
        stop[0] = self.next_subject = min(
            self.next_subject + 1 + (self.stop - self.next_subject) // self.range_divisor, self.stop
        )
        PyThread_release_lock(self.lock)
        return start[0] < stop[0]

    cdef void discard_remaining(self) noexcept nogil:
        PyThread_acquire_lock(self.lock, WAIT_LOCK)
        self.next_subject = self.stop
        PyThread_release_lock(self.lock)
