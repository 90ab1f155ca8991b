"""Advances a linear system in the coordinates of its eigenvectors.

There the derivative of a function f of the matrix is dM, entry by entry, times the divided differences
f[λi, λj] (Daleckii and Krein; Higham, Functions of Matrices, 3.2).
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.math.simd cimport add_scaled_simd, clear_simd, hot_void, allocate_simd_vectors, copy_simd
from nmpy.engine.math.sparse cimport SparsityPattern
from nmpy.engine.solvers.linear.packed_duals cimport (
    Number, add_multiple, set_zero, set_multiple, get_value
)


cdef enum:
    SERIES_TERMS = 9

cdef double SERIES_RADIUS = 0.05  # below this, differences of exponentials suffer cancellation
cdef double MAX_CANCELLATION = 1e4  # per compartment: sum of the absolute modal terms, relative to the amount


# The entries to iterate over. A small system is treated as dense, so that its loops can be unrolled.
cdef struct MatrixShape:
    int size
    bint is_dense
    SparsityPattern closure_pattern


cdef inline int get_row_start(MatrixShape shape, int row) noexcept nogil:
    return 0 if shape.is_dense else shape.closure_pattern.starts[row]


cdef inline int get_row_end(MatrixShape shape, int row) noexcept nogil:
    return shape.size if shape.is_dense else shape.closure_pattern.starts[row + 1]


cdef inline int get_column(MatrixShape shape, int entry) noexcept nogil:
    return entry if shape.is_dense else shape.closure_pattern.columns[entry]


cdef inline double compute_exp_difference(double gap, double upper, double lower) noexcept nogil:
    """Return the divided difference exp[x, y] from `gap` = x - y, `upper` = exp(x), `lower` = exp(y)."""
    if fabs(gap) > SERIES_RADIUS:
        return (upper - lower) / gap
    cdef double square = gap * gap
    cdef double low = 1 + gap * (1.0 / 2) + square * (1.0 / 6 + gap * (1.0 / 24))
    cdef double high = 1.0 / 120 + gap * (1.0 / 720) + square * (1.0 / 5040 + gap * (1.0 / 40320))
    return lower * (low + square * square * high)


cdef inline double compute_second_difference(double x, double y) noexcept nogil:
    """exp[x, y, 0] by its series: the sum of x^i y^j / (i + j + 2)!."""
    cdef double power = 0.5, term = 0.5, total = 0.5, reciprocal
    cdef int degree
    for degree in range(1, SERIES_TERMS):
        reciprocal = 1.0 / (degree + 2)
        power *= y * reciprocal
        term = term * x * reciprocal + power
        total += term
    return total


cdef inline void compute_exponential(
    int n, const double* rates, bint with_differences, CachedInterval* interval
) noexcept nogil:
    cdef int i, j
    cdef double length = interval.length
    cdef double* exponentials = interval.exponential.values
    cdef double* differences = interval.exponential.differences
    for i in range(n):
        exponentials[i] = exp(rates[i] * length)
    for i in range(n if with_differences else 0):
        differences[i * n + i] = length * exponentials[i]
        for j in range(i):
            differences[i * n + j] = differences[j * n + i] = length * compute_exp_difference(
                (rates[i] - rates[j]) * length, exponentials[i], exponentials[j]
            )
    interval.exponential.is_computed = True


cdef inline void compute_integral(
    int n, const double* rates, bint with_differences, CachedInterval* interval
) noexcept nogil:
    cdef int i, j, fast_index
    cdef double length = interval.length, difference
    cdef const double* exponential_differences = interval.exponential.differences
    cdef double* integrals = interval.integral.values
    for i in range(n):
        integrals[i] = length * compute_exp_difference(rates[i] * length, interval.exponential.values[i], 1)
        for j in range(i + 1 if with_differences else 0):
            fast_index = i if fabs(rates[i]) > fabs(rates[j]) else j
            if fabs(rates[fast_index]) * length > SERIES_RADIUS:
                difference = (
                    (exponential_differences[i * n + j] - integrals[i + j - fast_index]) / rates[fast_index]
                )
            else:
                difference = length * length * compute_second_difference(rates[i] * length, rates[j] * length)
            interval.integral.differences[i * n + j] = interval.integral.differences[j * n + i] = difference
    interval.integral.is_computed = True


cdef inline CachedInterval* find_interval(EigenPropagator propagator, double length) noexcept nogil:
    """Return the cache entry for `length`. On a miss, reset and return the oldest entry."""
    cdef int index
    for index in range(INTERVAL_CACHE_SIZE):
        if propagator.intervals[index].length == length:
            return &propagator.intervals[index]
    propagator.newest_index = (propagator.newest_index + 1) % INTERVAL_CACHE_SIZE
    cdef CachedInterval* interval = &propagator.intervals[propagator.newest_index]
    interval.length = length
    interval.exponential.is_computed = interval.integral.is_computed = False
    return interval


cdef inline void multiply_matrix_vector(
    MatrixShape shape, const double* matrix, const Number* vector, Number* result
) noexcept nogil:
    cdef int i, j, entry
    cdef Number total
    for i in range(shape.size):
        set_zero(&total)
        for entry in range(get_row_start(shape, i), get_row_end(shape, i)):
            j = get_column(shape, entry)
            add_multiple(&total, matrix[i * shape.size + j], vector + j)
        set_multiple(result + i, 1, &total)


cdef inline void apply_matrix_function(
    MatrixShape shape, MatrixFunction function, const PackedDual* modal_derivatives, const Number* vector,
    bint should_accumulate, Number* result
) noexcept nogil:
    """Multiplies modal coordinates by a function of the matrix."""
    cdef int n = shape.size, i, j, entry
    cdef Number total
    for i in range(n):
        set_multiple(&total, function.values[i], vector + i)
        if Number is PackedDual:
            for entry in range(get_row_start(shape, i), get_row_end(shape, i)):
                j = get_column(shape, entry)
                add_scaled_simd(
                    &total, function.differences[i * n + j] * vector[j].part[0], modal_derivatives + j * n + i
                )
        if should_accumulate:
            add_multiple(&total, 1, result + i)
        set_multiple(result + i, 1, &total)


cdef inline bint is_accurate(
    MatrixShape shape, const double* right, const Number* modal, const Number* result
) noexcept nogil:
    cdef int i, j, entry
    cdef double absolute_sum
    for i in range(shape.size):
        absolute_sum = 0
        for entry in range(get_row_start(shape, i), get_row_end(shape, i)):
            j = get_column(shape, entry)
            absolute_sum += fabs(right[i * shape.size + j] * get_value(modal + j))
        if not absolute_sum <= MAX_CANCELLATION * fabs(get_value(result + i)) < INFINITY:
            return False
    return True


cdef inline void propagate_amounts(
    EigenPropagator propagator, MatrixShape shape, const Number* amounts, const Number* input, double length,
    Number* result
) noexcept nogil:
    cdef int n = shape.size, group
    cdef bint has_tangents = Number is PackedDual
    cdef Number* modal = <Number*>propagator.modal
    cdef Number* propagated = <Number*>propagator.propagated
    cdef const PackedDual* modal_derivatives
    cdef CachedInterval* interval = find_interval(propagator, length)
    if not interval.exponential.is_computed:
        compute_exponential(n, propagator.eigensystem.values, has_tangents, interval)
    if input != NULL and not interval.integral.is_computed:
        compute_integral(n, propagator.eigensystem.values, has_tangents, interval)
    for group in range(propagator.system.group_count if has_tangents else 1):
        modal_derivatives = propagator.modal_derivatives + group * n * n
        multiply_matrix_vector(shape, propagator.eigensystem.left, amounts + group * n, modal)
        apply_matrix_function(shape, interval.exponential, modal_derivatives, modal, False, propagated)
        if input != NULL:
            multiply_matrix_vector(shape, propagator.eigensystem.left, input + group * n, modal)
            apply_matrix_function(shape, interval.integral, modal_derivatives, modal, True, propagated)
        multiply_matrix_vector(shape, propagator.eigensystem.right, propagated, result + group * n)
    propagator.is_result_accurate = is_accurate(shape, propagator.eigensystem.right, propagated, result)


cdef hot_void propagate_by_size(
    EigenPropagator propagator, const Number* amounts, const Number* input, double length, Number* result
) noexcept nogil:
    cdef int size = propagator.system.size
    cdef SparsityPattern closure_pattern = propagator.system.closure_pattern
    if size == 1:
        propagate_amounts(propagator, MatrixShape(1, True, closure_pattern), amounts, input, length, result)
    elif size == 2:
        propagate_amounts(propagator, MatrixShape(2, True, closure_pattern), amounts, input, length, result)
    elif size == 3:
        propagate_amounts(propagator, MatrixShape(3, True, closure_pattern), amounts, input, length, result)
    elif size == 4:
        propagate_amounts(propagator, MatrixShape(4, True, closure_pattern), amounts, input, length, result)
    else:
        propagate_amounts(
            propagator, MatrixShape(size, False, closure_pattern), amounts, input, length, result
        )


cdef hot_void compute_modal_derivatives(EigenPropagator propagator, int group) noexcept nogil:
    cdef int n = propagator.system.size, mode, i, j, entry
    cdef MatrixShape shape = MatrixShape(n, False, propagator.system.closure_pattern)
    cdef SparsityPattern matrix_pattern = propagator.system.matrix_pattern
    cdef const PackedDual* matrix = propagator.system.matrix + group * n * n
    cdef PackedDual total
    for mode in range(n):
        for i in range(n):
            clear_simd(&total)
            for entry in range(matrix_pattern.starts[i], matrix_pattern.starts[i + 1]):
                j = matrix_pattern.columns[entry]
                add_scaled_simd(&total, propagator.eigensystem.right[j * n + mode], matrix + j * n + i)
            total.part[0] = 0
            copy_simd(propagator.propagated + i, &total)
        multiply_matrix_vector(
            shape, propagator.eigensystem.left, propagator.propagated,
            propagator.modal_derivatives + (group * n + mode) * n
        )


cdef void factorise_system(EigenPropagator propagator, int group_count) noexcept nogil:
    cdef int index
    propagator.is_factorised = True
    propagator.is_diagonalisable = propagator.eigensystem.decompose_matrix()
    if propagator.is_diagonalisable:
        for index in range(group_count):
            compute_modal_derivatives(propagator, index)
        for index in range(INTERVAL_CACHE_SIZE):
            propagator.intervals[index].length = 0


cdef MatrixFunction allocate_matrix_function(Arena arena, int size) except *:
    return MatrixFunction(False, arena.allocate_doubles(size), arena.allocate_doubles(size * size))


@cython.final
cdef class EigenPropagator:
    """The caller clears `is_factorised` when the system changes or it switches `advance_*` methods."""

    def __init__(self, Arena arena, Eigensystem eigensystem, int max_group_count):
        cdef int size = eigensystem.size, index
        self.eigensystem = eigensystem
        self.system = eigensystem.system
        self.modal_derivatives = allocate_simd_vectors(arena, max_group_count * size * size)
        self.modal = allocate_simd_vectors(arena, size)
        self.propagated = allocate_simd_vectors(arena, size)
        for index in range(INTERVAL_CACHE_SIZE):
            self.intervals[index] = CachedInterval(
                0, allocate_matrix_function(arena, size), allocate_matrix_function(arena, size)
            )

    cdef bint advance_duals(
        self, const PackedDual* amounts, const PackedDual* input, double length, PackedDual* result
    ) noexcept nogil:
        """`input` may be NULL. Return False if the decomposition fails or `result` is inaccurate."""
        if not self.is_factorised:
            factorise_system(self, self.system.group_count)
        if self.is_diagonalisable:
            propagate_by_size(self, amounts, input, length, result)
        return self.is_diagonalisable and self.is_result_accurate

    cdef bint advance_values(self, double* amounts, const double* input, double length) noexcept nogil:
        """Like `advance_duals`, but in place and without derivatives."""
        cdef double* result = <double*>self.modal
        cdef int i
        if not self.is_factorised:
            factorise_system(self, 0)
        if self.is_diagonalisable:
            propagate_by_size(self, amounts, input, length, result)
        for i in range(self.system.size if self.is_diagonalisable and self.is_result_accurate else 0):
            amounts[i] = result[i]
        return self.is_diagonalisable and self.is_result_accurate
