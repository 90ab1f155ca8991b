# Small symmetric matrices of shape (size, size), stored in full in row-major order in caller-owned memory.
# `factor` is the lower Cholesky factor L from `factorise_cholesky`.

from libc.math cimport INFINITY, log, sqrt


cdef inline double compute_dot_product(const double* left, const double* right, int size) noexcept nogil:
    cdef int i
    cdef double total = 0
    for i in range(size):
        total += left[i] * right[i]
    return total


cdef inline void multiply_matrix_vector(
    double* result, const double* matrix, const double* vector, int size
) noexcept nogil:
    cdef int i
    for i in range(size):
        result[i] = compute_dot_product(matrix + i * size, vector, size)


cdef inline double compute_quadratic_form(
    const double* matrix, const double* vector, int size
) noexcept nogil:
    cdef int i
    cdef double total = 0
    for i in range(size):
        total += vector[i] * compute_dot_product(matrix + i * size, vector, size)
    return total


cdef inline void add_arrays(
    double* result, const double* left, const double* right, int count
) noexcept nogil:
    cdef int i
    for i in range(count):
        result[i] = left[i] + right[i]


cdef inline bint factorise_cholesky(double* matrix, int size) noexcept nogil:
    """Overwrite the lower triangle with L. Return False unless `matrix` is positive definite."""
    cdef int i, j
    cdef double* row
    cdef double pivot
    for i in range(size):
        row = matrix + i * size
        for j in range(i):
            row[j] = (row[j] - compute_dot_product(row, matrix + j * size, j)) / matrix[j * size + j]
        pivot = row[i] - compute_dot_product(row, row, i)
        if not 0 < pivot < INFINITY:
            return False
        row[i] = sqrt(pivot)
    return True


cdef inline void solve_transposed_factor(const double* factor, double* vector, int size) noexcept nogil:
    """Solve L′x = `vector` in place."""
    cdef int i, j
    for i in range(size - 1, -1, -1):
        vector[i] /= factor[i * size + i]
        for j in range(i):
            vector[j] -= factor[i * size + j] * vector[i]


cdef inline void solve_cholesky(const double* factor, double* vector, int size) noexcept nogil:
    """Solve LL′x = `vector` in place."""
    cdef int i
    for i in range(size):
        vector[i] = (vector[i] - compute_dot_product(factor + i * size, vector, i)) / factor[i * size + i]
    solve_transposed_factor(factor, vector, size)


cdef inline void invert_cholesky(double* inverse, const double* factor, int size) noexcept nogil:
    """Write the inverse of LL′ to `inverse`, which must not alias `factor`."""
    cdef int i, j
    for i in range(size):
        for j in range(size):
            inverse[i * size + j] = i == j
        solve_cholesky(factor, inverse + i * size, size)


cdef inline double compute_log_determinant(const double* factor, int size) noexcept nogil:
    """Return log|LL′|."""
    cdef int i
    cdef double total = 0
    for i in range(size):
        total += 2 * log(factor[i * size + i])
    return total
