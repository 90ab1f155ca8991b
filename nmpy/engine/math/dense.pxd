# LU factorisation of small row-major matrices of shape (size, size), in caller-owned memory.

from libc.math cimport fabs


cdef inline void swap_rows(double* first, double* second, int count) noexcept nogil:
    cdef int index
    for index in range(count):
        first[index], second[index] = second[index], first[index]


cdef inline void add_multiple(double* target, double factor, const double* source, int count) noexcept nogil:
    cdef int index
    for index in range(count):
        target[index] += factor * source[index]


# Factorise `matrix` in place with partial pivoting, storing the reciprocal pivots on the diagonal and the row
# interchanges in `pivots`. Return False if `matrix` is singular or a pivot is NaN.
cdef inline bint factorise_lu(double* matrix, int size, int* pivots) noexcept nogil:
    cdef int row, column, pivot_row
    cdef double* pivot
    cdef double* subdiagonal
    for column in range(size):
        pivot_row = column
        for row in range(column + 1, size):
            if fabs(matrix[row * size + column]) > fabs(matrix[pivot_row * size + column]):
                pivot_row = row
        if not fabs(matrix[pivot_row * size + column]) > 0:
            return False
        pivots[column] = pivot_row
        if pivot_row != column:
            swap_rows(matrix + column * size, matrix + pivot_row * size, size)
        pivot = matrix + column * size + column
        pivot[0] = 1 / pivot[0]
        for row in range(column + 1, size):
            subdiagonal = matrix + row * size + column
            if subdiagonal[0] != 0:
                subdiagonal[0] *= pivot[0]
                add_multiple(subdiagonal + 1, -subdiagonal[0], pivot + 1, size - column - 1)
    return True


# Solve in place for the first `column_count` columns of `right_sides`, whose row stride is `stride`.
cdef inline void solve_lu(
    const double* lu, int size, const int* pivots, double* right_sides, int stride, int column_count
) noexcept nogil:
    cdef int row, other_row, column
    for row in range(size):
        if pivots[row] != row:
            swap_rows(right_sides + row * stride, right_sides + pivots[row] * stride, column_count)
        for other_row in range(row):
            if lu[row * size + other_row] != 0:
                add_multiple(
                    right_sides + row * stride,
                    -lu[row * size + other_row],
                    right_sides + other_row * stride,
                    column_count,
                )
    for row in range(size - 1, -1, -1):
        for other_row in range(row + 1, size):
            if lu[row * size + other_row] != 0:
                add_multiple(
                    right_sides + row * stride,
                    -lu[row * size + other_row],
                    right_sides + other_row * stride,
                    column_count,
                )
        for column in range(column_count):
            right_sides[row * stride + column] *= lu[row * size + row]
