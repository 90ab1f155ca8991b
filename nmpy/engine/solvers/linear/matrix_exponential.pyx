"""Advances any linear system, whatever its eigenvalues.

A short interval uses the Taylor series of M + shift I, which has no cancellation for a compartmental system
(uniformisation). Long or numerous intervals share a table of exponentials built by repeated squaring, and
multiply by those that the binary digits of the interval length select.
"""

cimport cython
from libc.math cimport ceil, exp, fabs, floor, frexp, ldexp
from libc.string cimport memcpy

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.math.simd cimport (
    add_product_simd, add_scaled_simd, clear_simd, hot_void, allocate_simd_vectors, set_scaled_simd, copy_simd
)
from nmpy.engine.math.sparse cimport SparsityPattern
from nmpy.engine.solvers.linear.packed_duals cimport get_coefficient


cdef enum:
    MAX_LEVEL_COUNT = 64

cdef double TRUNCATION_TOLERANCE = 2e-16
cdef double MAX_STEP_NORM = 64  # of the shifted matrix times the step size
cdef double MAX_UNIT_NORM = 0.25  # of the matrix times `unit_time`
cdef double MIN_NORM = 1e-30
# future intervals assumed per past interval, to amortise the cost of `powers`
cdef double EXPECTED_REUSE_COUNT = 4

cdef PackedDual DERIVATIVES_ONLY
DERIVATIVES_ONLY.part = [0, 1, 1, 1, 1, 1, 1, 1]


cdef hot_void multiply_add(
    int n, SparsityPattern pattern, const PackedDual* base, double factor, const PackedDual* matrix,
    const PackedDual* vector,
    PackedDual* result
) noexcept nogil:
    """result = base + factor · matrix · vector, with derivatives by the product rule."""
    cdef int i, j, entry
    cdef PackedDual total, other, updated
    for i in range(n):
        clear_simd(&total)
        clear_simd(&other)
        for entry in range(pattern.starts[i], pattern.starts[i + 1]):
            j = pattern.columns[entry]
            add_scaled_simd(&total, matrix[j * n + i].part[0], vector + j)
            add_scaled_simd(&other, vector[j].part[0], matrix + j * n + i)
        add_product_simd(&total, &DERIVATIVES_ONLY, &other)
        set_scaled_simd(&updated, factor, &total)
        add_scaled_simd(&updated, 1, base + i)
        copy_simd(result + i, &updated)


cdef inline int count_series_terms(double norm) noexcept nogil:
    cdef double term = 1, total = 1
    cdef int count = 0
    while term > TRUNCATION_TOLERANCE * total:
        count += 1
        term *= norm / count
        total += term
    return count


cdef inline int get_binary_exponent(double value) noexcept nogil:
    """The k for which 2^(k-1) <= value < 2^k."""
    cdef int exponent
    frexp(value, &exponent)
    return exponent


@cython.final
cdef class MatrixExponential:
    """The caller sets `system`, and clears `is_prepared` when it changes."""

    def __init__(self, Arena arena, int size, int depth, int max_group_count):
        cdef size_t matrix_size = max_group_count * size * size
        self.depth = depth
        self.shifted = allocate_simd_vectors(arena, matrix_size)
        self.powers = allocate_simd_vectors(arena, MAX_LEVEL_COUNT * matrix_size)
        self.diagonal_minus_one = arena.allocate_doubles(size)
        self.zeros = allocate_simd_vectors(arena, size)
        self.base = allocate_simd_vectors(arena, size)
        self.increment = allocate_simd_vectors(arena, size)
        self.scratch = allocate_simd_vectors(arena, size)
        self.input_integral = allocate_simd_vectors(arena, size)

    cdef void prepare_matrix(self) noexcept nogil:
        cdef int n = self.system.size, i, j, entry, group, offset
        cdef SparsityPattern matrix_pattern = self.system.matrix_pattern
        cdef double value, norm = MIN_NORM, negative = 0
        cdef double* column_sums = self.diagonal_minus_one
        self.shift = 0
        for i in range(n):
            self.shift = max(self.shift, -get_coefficient(self.system, i, i))
            column_sums[i] = 0
        for i in range(n):
            for entry in range(matrix_pattern.starts[i], matrix_pattern.starts[i + 1]):
                j = matrix_pattern.columns[entry]
                value = get_coefficient(self.system, i, j) + (self.shift if i == j else 0)
                column_sums[j] += fabs(value)
                norm = max(norm, column_sums[j])
                negative += max(0, -value)
                for group in range(self.system.group_count):
                    offset = (group * n + j) * n + i
                    self.shifted[offset] = self.system.matrix[offset]
                    self.shifted[offset].part[0] = value
        self.shifted_norm = max(norm, self.shift)
        # Negative entries cause cancellation, so they limit the step size.
        self.max_step_size = 1 / max(self.shifted_norm / MAX_STEP_NORM, negative)
        self.unit_time = ldexp(0.5, get_binary_exponent(MAX_UNIT_NORM / (norm + self.shift)))
        self.unit_term_count = self.count_terms(self.unit_time * (norm + self.shift), 1)
        self.level_count = 0
        self.potential_savings = 0
        self.is_prepared = True

    cdef int count_terms(self, double norm, double relative_step_size) noexcept nogil:
        """Return the number of terms for `norm`, sufficient for derivatives and the most distant compartment.

        That amount may grow as time^depth. `relative_step_size` is the step size divided by the elapsed time,
        at most 1.
        """
        if relative_step_size * self.depth < 1:
            return count_series_terms(norm + relative_step_size * self.depth)
        return count_series_terms(norm) + self.depth

    cdef void sum_series(
        self, const PackedDual* matrix, double shift, const PackedDual* start, const PackedDual* input,
        double length, int term_count
    ) noexcept nogil:
        """Write all terms but the first to `increment`, by Horner's rule. `shift` also scales the input."""
        cdef int n = self.system.size, degree, i
        cdef const PackedDual* partial = start
        cdef const PackedDual* base
        cdef double factor, growth = 1
        for degree in range(term_count, 0, -1):
            factor = length / degree
            base = start if degree > 1 else self.zeros
            if input != NULL:
                for i in range(n):
                    self.base[i] = base[i]
                    add_scaled_simd(self.base + i, factor * growth, input + i)
                base = self.base
                growth = 1 + factor * shift * growth
            self.increment, self.scratch = self.scratch, self.increment
            multiply_add(n, self.system.matrix_pattern, base, factor, matrix, partial, self.increment)
            partial = self.increment

    cdef void advance_by_series(
        self, PackedDual* amounts, const PackedDual* input, double length, double elapsed_time
    ) noexcept nogil:
        cdef int n = self.system.size, step_count = <int>ceil(length / self.max_step_size), group, _step, i
        length /= step_count
        cdef int term_count = self.count_terms(self.shifted_norm * length, length / max(elapsed_time, length))
        cdef double decay = exp(-self.shift * length)
        for group in range(self.system.group_count):
            for _step in range(step_count):
                self.sum_series(self.shifted + group * n * n, self.shift, amounts, input, length, term_count)
                for i in range(n):
                    add_scaled_simd(self.increment + i, 1, amounts + i)
                    set_scaled_simd(amounts + i, decay, self.increment + i)
            amounts += n
            if input != NULL:
                input += n

    cdef PackedDual* get_power(self, int squaring_level, int group) noexcept nogil:
        return (
            self.powers
            + <size_t>(squaring_level * self.system.group_count + group) * self.system.size * self.system.size
        )

    cdef void build_first_power(self) noexcept nogil:
        cdef int n = self.system.size, group, j, i
        cdef const PackedDual* matrix
        cdef PackedDual* column
        for group in range(self.system.group_count):
            matrix = self.system.matrix + group * n * n
            for j in range(n):
                column = self.get_power(0, group) + j * n
                for i in range(n):
                    clear_simd(column + i)
                column[j].part[0] = 1
                self.sum_series(matrix, 0, column, NULL, self.unit_time, self.unit_term_count)
                self.diagonal_minus_one[j] = self.increment[j].part[0]
                for i in range(n):
                    add_scaled_simd(column + i, 1, self.increment + i)
        self.level_count = 1

    cdef void build_next_power(self) noexcept nogil:
        cdef int n = self.system.size, group, j, i
        cdef const PackedDual* previous_power
        cdef PackedDual* next_power
        for group in range(self.system.group_count):
            previous_power, next_power = (
                self.get_power(self.level_count - 1, group), self.get_power(self.level_count, group)
            )
            for j in range(n):
                multiply_add(
                    n, self.system.closure_pattern, self.zeros, 1, previous_power, previous_power + j * n,
                    next_power + j * n
                )
        # Squaring x near 1 doubles its rounding error at each level; updating x - 1 does not.
        previous_power = self.get_power(self.level_count - 1, 0)
        for j in range(n):
            self.diagonal_minus_one[j] *= 2 + self.diagonal_minus_one[j]
            for i in range(n):
                if i != j:
                    self.diagonal_minus_one[j] += (
                        previous_power[i * n + j].part[0] * previous_power[j * n + i].part[0]
                    )
            if self.diagonal_minus_one[j] > -0.5:
                for group in range(self.system.group_count):
                    self.get_power(self.level_count, group)[j * n + j].part[0] = (
                        1 + self.diagonal_minus_one[j]
                    )
        self.level_count += 1

    cdef void apply_powers(
        self, PackedDual* amounts, const PackedDual* input, int group, double unit_count
    ) noexcept nogil:
        """Advance one group by `unit_count` (an integer) times `unit_time`."""
        cdef int n = self.system.size, squaring_level = 0
        cdef SparsityPattern closure_pattern = self.system.closure_pattern
        cdef unsigned long long bits = <unsigned long long>unit_count
        cdef const PackedDual* input_integral = self.zeros  # over the duration of one power
        cdef const PackedDual* power
        if input != NULL:
            self.sum_series(
                self.system.matrix + group * n * n, 0, self.zeros, input, self.unit_time,
                self.unit_term_count + 1
            )
            input_integral = <PackedDual*>memcpy(self.input_integral, self.increment, n * sizeof(PackedDual))
        while bits:
            power = self.get_power(squaring_level, group)
            if bits & 1:
                multiply_add(n, closure_pattern, input_integral, 1, power, amounts, self.increment)
                memcpy(amounts, self.increment, n * sizeof(PackedDual))
            if input != NULL:
                multiply_add(n, closure_pattern, input_integral, 1, power, input_integral, self.increment)
                memcpy(self.input_integral, self.increment, n * sizeof(PackedDual))
            bits >>= 1
            squaring_level += 1

    cdef bint should_use_powers(self, double length, int level_count, bint with_input) noexcept nogil:
        """Compare multiplication counts; True once the expected savings cover the setup cost."""
        cdef int n = self.system.size
        cdef double term_cost = self.system.matrix_pattern.starts[n] + n
        cdef double product_cost = self.system.closure_pattern.starts[n] + n
        cdef double unit_cost = self.unit_term_count * term_cost
        cdef double series_cost = (
            ceil(length / self.max_step_size) * unit_cost + 3 * self.shifted_norm * length * term_cost
        )
        cdef double powers_cost = (
            0.5 * level_count * product_cost + with_input * (unit_cost + level_count * product_cost)
        )
        cdef double setup_cost = (
            n * ((self.level_count == 0) * unit_cost + max(0, level_count - self.level_count) * product_cost)
        )
        if length != floor(length / self.unit_time) * self.unit_time:
            powers_cost += unit_cost
        if series_cost <= powers_cost:
            return False
        self.potential_savings += series_cost - powers_cost
        return EXPECTED_REUSE_COUNT * self.potential_savings >= setup_cost

    cdef bint advance_duals(self, PackedDual* amounts, const PackedDual* input, double length) noexcept nogil:
        """`input` may be NULL. Return False if the fastest rate times `length` exceeds about 1e18."""
        cdef int n = self.system.size, group
        if not self.is_prepared:
            self.prepare_matrix()
        cdef double unit_count = floor(length / self.unit_time), elapsed_time = 0
        if not (unit_count < ldexp(1, MAX_LEVEL_COUNT) and self.max_step_size > 0):
            return False
        cdef int level_count = get_binary_exponent(unit_count)
        if level_count > 0 and self.should_use_powers(length, level_count, input != NULL):
            if self.level_count == 0:
                self.build_first_power()
            while self.level_count < level_count:
                self.build_next_power()
            for group in range(self.system.group_count):
                self.apply_powers(
                    amounts + group * n, input + group * n if input != NULL else NULL, group, unit_count
                )
            elapsed_time = unit_count * self.unit_time
        if length > elapsed_time:
            self.advance_by_series(amounts, input, length - elapsed_time, elapsed_time)
        return True
