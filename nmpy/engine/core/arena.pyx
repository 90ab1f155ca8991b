"""An arena allocator for zero-initialised working memory."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free, realloc

import numpy as np


cdef class Arena:
    """Owns the blocks that it allocates and a reference to each borrowed array, until it is deallocated."""

    def __cinit__(self):
        self.borrowed_arrays = []

    def __dealloc__(self):
        for index in range(self.block_count):
            free(self.blocks[index])
        free(self.blocks)

    cdef void* allocate_bytes(self, size_t size) except NULL:
        cdef void** blocks = <void**>realloc(self.blocks, (self.block_count + 1) * sizeof(void*))
        if blocks == NULL:
            raise MemoryError
        self.blocks = blocks
        # One cache line of padding prevents false sharing between threads.
        blocks[self.block_count] = calloc(size + 64, 1)
        if blocks[self.block_count] == NULL:
            raise MemoryError
        self.block_count += 1
        return blocks[self.block_count - 1]

    cdef double* allocate_doubles(self, size_t count) except NULL:
        return <double*>self.allocate_bytes(count * sizeof(double))

    cdef int* allocate_integers(self, size_t count) except NULL:
        return <int*>self.allocate_bytes(count * sizeof(int))

    cdef int* copy_integers(self, values) except NULL:
        """Return an arena-owned C copy of the integer sequence `values`."""
        cdef int* copy = self.allocate_integers(len(values))
        for index, value in enumerate(values):
            copy[index] = value
        return copy

    cdef void* borrow_array(self, array, dtype, tuple shape) except? NULL:
        """Return the data pointer of the C-contiguous NumPy `array`, and keep the array alive.

        Raise TypeError unless its type is `dtype`, and ValueError unless it has `shape` and is C-contiguous.
        """
        cdef Py_buffer view
        if array.dtype != dtype:
            raise TypeError(f"array has dtype {array.dtype}; expected {np.dtype(dtype)}")
        if array.shape != shape:
            raise ValueError(f"array has shape {array.shape}; expected {shape}")
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
        cdef void* memory = view.buf
        PyBuffer_Release(&view)
        self.borrowed_arrays.append(array)
        return memory

    cdef double* borrow_doubles(self, array, tuple shape) except? NULL:
        return <double*>self.borrow_array(array, np.float64, shape)

    cdef int* borrow_integers(self, array, tuple shape) except? NULL:
        return <int*>self.borrow_array(array, np.intc, shape)
