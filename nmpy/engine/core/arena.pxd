# Allocations are zero-initialised, owned by the Arena and freed with it. They raise MemoryError on failure.

from libc.stdlib cimport realloc


cdef class Arena:
    cdef void** blocks
    cdef int block_count
    cdef list borrowed_arrays

    cdef void* allocate_bytes(self, size_t size) except NULL
    cdef double* allocate_doubles(self, size_t count) except NULL
    cdef int* allocate_integers(self, size_t count) except NULL
    cdef int* copy_integers(self, values) except NULL
    cdef void* borrow_array(self, array, dtype, tuple shape) except? NULL
    cdef double* borrow_doubles(self, array, tuple shape) except? NULL
    cdef int* borrow_integers(self, array, tuple shape) except? NULL


cdef inline bint reserve_capacity(
    void** block, size_t* capacity, size_t count, size_t item_size
) noexcept nogil:
    """Grow the caller-owned `block` to at least `count` items, and update `capacity`.

    Return False, leaving both unchanged, if realloc fails.
    """
    if count <= capacity[0]:
        return True
    cdef void* resized = realloc(block[0], 2 * count * item_size)
    if resized == NULL:
        return False
    block[0], capacity[0] = resized, 2 * count
    return True
