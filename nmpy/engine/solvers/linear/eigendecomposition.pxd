cimport cython

from nmpy.engine.solvers.linear.packed_duals cimport LinearSystem


# M = right · diag(values) · left, without derivatives; matrices are (size, size), row-major. The modes of a
# block have the indices of its compartments. The caller sets `system`, and its arena owns the buffers. The
# results are undefined if `decompose_matrix` returns False.
@cython.final
cdef class Eigensystem:
    cdef const LinearSystem* system
    cdef int size
    cdef double* values
    cdef double* right
    cdef double* left
    cdef int block_count
    cdef int* order         # the compartments, block by block
    cdef int* block_starts  # in `order`
    cdef int* parents
    cdef double* scales
    cdef double* symmetric
    cdef double* rotations
    cdef double* coupling

    cdef bint decompose_matrix(self) noexcept nogil
    cdef bint make_block_symmetric(self, const int* compartments, int count) noexcept nogil
    cdef bint decompose_block(self, const int* compartments, int count) noexcept nogil
    cdef bint extend_right_eigenvectors(self, int first, int count) noexcept nogil
    cdef void extend_left_eigenvectors(self, int first, int count) noexcept nogil
