"""The implicit Radau IIA method of order 5, for stiff systems.

It follows Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.8. The derivatives
take part in the simplified Newton iterations, and share the values' factorisations.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.math.dense cimport factorise_lu, solve_lu
from nmpy.engine.core.kernel cimport OK
from nmpy.engine.math.simd cimport (
    SIMD_WIDTH, SimdVector, add_scaled_simd, get_simd_view, hot_void, set_scaled_simd, copy_simd
)
from nmpy.engine.solvers.ode.right_hand_side cimport allocate_state_vectors


cdef enum:
    MAX_ITERATIONS = 8

# The error estimate is of order 3, so it overestimates, although only slightly in a stiff compartment.
cdef double ERROR_ESTIMATE_DIVISOR = 4
cdef double NEWTON_TOLERANCE = 0.03  # relative to the error tolerance
cdef double REPLAY_TOLERANCE_FACTOR = 10  # on NEWTON_TOLERANCE, after the recorded number of iterations

cdef double[STAGE_COUNT] NODES = [(4 - sqrt(6)) / 10, (4 + sqrt(6)) / 10, 1]
cdef double[STAGE_COUNT] ERROR_WEIGHTS = [(-13 - 7 * sqrt(6)) / 3, (-13 + 7 * sqrt(6)) / 3, -1.0 / 3]
# The inverse of the method's matrix has the eigenvalues GAMMA and ALPHA ± i BETA, and this real basis.
cdef double GAMMA = 3 + 3.0 ** (2.0 / 3) - 3.0 ** (1.0 / 3)
cdef double ALPHA = 3 + (3.0 ** (1.0 / 3) - 3.0 ** (2.0 / 3)) / 2
cdef double BETA = (3.0 ** (5.0 / 6) + 3.0 ** (7.0 / 6)) / 2
cdef double[STAGE_COUNT * STAGE_COUNT] FROM_BASIS = [
    0.09443876248897524, -0.1412552950209542, 0.03002919410514742,
    0.2502131229653333, 0.20412935229379994, -0.3829421127572619,
    1, 1, 0,
]
cdef double[STAGE_COUNT * STAGE_COUNT] TO_BASIS = [
    4.178718591551904, 0.32768282076106237, 0.5233764454994495,
    -4.178718591551904, -0.32768282076106237, 0.47662355450055044,
    0.5028726349457868, -2.571926949855605, 0.5960392048282249,
]


cdef hot_void combine_stages(
    const double* matrix, int rows, const double* vectors, int block_count, const double* base, double* result
) noexcept nogil:
    """Each of `rows` results is a weighted sum of three vectors, plus its base unless that is NULL."""
    cdef int row, block_index, stage
    cdef SimdVector total
    for row in range(rows):
        for block_index in range(block_count):
            set_scaled_simd(&total, matrix[row * STAGE_COUNT], get_simd_view(vectors) + block_index)
            for stage in range(1, STAGE_COUNT):
                add_scaled_simd(
                    &total, matrix[row * STAGE_COUNT + stage],
                    get_simd_view(vectors) + stage * block_count + block_index
                )
            if base != NULL:
                add_scaled_simd(&total, 1, get_simd_view(base) + row * block_count + block_index)
            copy_simd(get_simd_view(result) + row * block_count + block_index, &total)


cdef hot_void add_vectors(
    const double* left, const double* right, int block_count, double* result
) noexcept nogil:
    cdef int block_index
    cdef SimdVector total
    for block_index in range(block_count):
        copy_simd(&total, get_simd_view(left) + block_index)
        add_scaled_simd(&total, 1, get_simd_view(right) + block_index)
        copy_simd(get_simd_view(result) + block_index, &total)


cdef inline double evaluate_lagrange_basis(int stage, double time) noexcept nogil:
    """The cubic that is 1 at a stage's node, and 0 at the others and at the start."""
    cdef double numerator = time, denominator = NODES[stage]
    cdef int other
    for other in range(STAGE_COUNT):
        if other != stage:
            numerator *= time - NODES[other]
            denominator *= NODES[stage] - NODES[other]
    return numerator / denominator


@cython.final
cdef class Radau:
    def __init__(self, Arena arena, RightHandSide rhs):
        cdef int size = rhs.size
        self.rhs = rhs
        self.increments = allocate_state_vectors(arena, rhs, STAGE_COUNT)
        self.last_increments = allocate_state_vectors(arena, rhs, STAGE_COUNT)
        self.transformed = allocate_state_vectors(arena, rhs, STAGE_COUNT)
        self.stage_rates = allocate_state_vectors(arena, rhs, STAGE_COUNT)
        self.corrections = allocate_state_vectors(arena, rhs, STAGE_COUNT)
        self.error = allocate_state_vectors(arena, rhs, 1)
        self.complex_vector = allocate_state_vectors(arena, rhs, 2)
        self.real_matrix = arena.allocate_doubles(size * size)
        self.complex_matrix = arena.allocate_doubles(4 * size * size)
        self.pivots = arena.allocate_integers(3 * size)

    cdef bint factorise_matrices(self, double length) noexcept nogil:
        cdef int n = self.rhs.size, i, j
        cdef double* upper
        cdef double* lower
        memset(self.complex_matrix, 0, 4 * n * n * sizeof(double))
        for i in range(n):
            upper = self.complex_matrix + i * 2 * n
            lower = self.complex_matrix + (n + i) * 2 * n
            for j in range(n):
                self.real_matrix[i * n + j] = upper[j] = lower[n + j] = -self.rhs.jacobian[i * n + j]
            self.real_matrix[i * n + i] += GAMMA / length
            upper[i] = lower[n + i] = upper[i] + ALPHA / length
            upper[n + i], lower[i] = BETA / length, -BETA / length
        if not factorise_lu(self.real_matrix, n, self.pivots):
            return False
        return factorise_lu(self.complex_matrix, 2 * n, self.pivots + n)

    cdef void predict_increments(self, double fraction) noexcept nogil:
        """Extrapolate the collocation polynomial of the last step."""
        cdef int block_count = self.rhs.block_count, stage, other
        cdef double[STAGE_COUNT * STAGE_COUNT] weights
        cdef double time
        if self.last_fraction == 0:
            memset(self.increments, 0, STAGE_COUNT * block_count * sizeof(SimdVector))
        else:
            for stage in range(STAGE_COUNT):
                time = 1 + NODES[stage] * fraction / self.last_fraction
                for other in range(STAGE_COUNT):
                    weights[stage * STAGE_COUNT + other] = (
                        evaluate_lagrange_basis(other, time) - (other == STAGE_COUNT - 1)
                    )
            combine_stages(weights, STAGE_COUNT, self.last_increments, block_count, NULL, self.increments)
        combine_stages(TO_BASIS, STAGE_COUNT, self.increments, block_count, NULL, self.transformed)

    cdef int apply_newton_iteration(
        self, const double* state, double position, double fraction, double* end
    ) noexcept nogil:
        """Update `increments` and `end`, and return the Status of $DES."""
        cdef int block_count = self.rhs.block_count, vector_length = block_count * SIMD_WIDTH, stage, status
        cdef double rate = 1 / (fraction * self.rhs.length)
        cdef double[STAGE_COUNT * STAGE_COUNT] eigenvalues = [
            -GAMMA * rate, 0, 0,
            0, -ALPHA * rate, -BETA * rate,
            0, BETA * rate, -ALPHA * rate,
        ]
        for stage in range(STAGE_COUNT):
            add_vectors(state, self.increments + stage * vector_length, block_count, end)
            status = self.rhs.evaluate_rates(
                position + NODES[stage] * fraction, end, self.stage_rates + stage * vector_length
            )
            if status != OK:
                return status
        combine_stages(TO_BASIS, STAGE_COUNT, self.stage_rates, block_count, NULL, self.corrections)
        combine_stages(
            eigenvalues, STAGE_COUNT, self.transformed, block_count, self.corrections, self.corrections
        )
        self.solve_corrections()
        add_vectors(self.transformed, self.corrections, STAGE_COUNT * block_count, self.transformed)
        combine_stages(FROM_BASIS, STAGE_COUNT, self.transformed, block_count, NULL, self.increments)
        add_vectors(state, self.increments + (STAGE_COUNT - 1) * vector_length, block_count, end)
        return OK

    cdef void solve_corrections(self) noexcept nogil:
        cdef int n = self.rhs.size, stride = self.rhs.stride, width = self.rhs.tangent_count + 1
        cdef int vector_length = self.rhs.block_count * SIMD_WIDTH, count = n * stride, part
        solve_lu(self.real_matrix, n, self.pivots, self.corrections, stride, width)
        for part in range(2):
            memcpy(
                self.complex_vector + part * count, self.corrections + (part + 1) * vector_length,
                count * sizeof(double)
            )
        solve_lu(self.complex_matrix, 2 * n, self.pivots + n, self.complex_vector, stride, width)
        for part in range(2):
            memcpy(
                self.corrections + (part + 1) * vector_length, self.complex_vector + part * count,
                count * sizeof(double)
            )

    cdef double compute_correction_norm(self, const double* state, const double* result) noexcept nogil:
        cdef double total = 0
        cdef int stage
        self.rhs.set_error_weights(state, result)
        for stage in range(STAGE_COUNT):
            total += self.rhs.compute_squared_norm(
                self.corrections + stage * self.rhs.block_count * SIMD_WIDTH
            )
        return sqrt(total / STAGE_COUNT)

    cdef int take_step(
        self, const double* state, double position, double fraction, int min_iterations, double* result
    ) noexcept nogil:
        """Requires `rhs.jacobian` at `state`. `min_iterations` is the recorded count in a replay, else 0.

        With a fixed iteration count, the step is a smooth function of the parameters.
        """
        cdef double tolerance = NEWTON_TOLERANCE * (REPLAY_TOLERANCE_FACTOR if min_iterations else 1)
        cdef double norm, last_norm = 0, contraction = 0.9
        cdef int iteration, status
        self.iteration_count = 0
        if not self.factorise_matrices(fraction * self.rhs.length):
            return OK
        self.predict_increments(fraction)
        for iteration in range(1, MAX_ITERATIONS + 1):
            status = self.apply_newton_iteration(state, position, fraction, result)
            if status != OK:
                return status
            norm = self.compute_correction_norm(state, result)
            if iteration > 1:
                contraction = min(norm / last_norm, 0.9) if last_norm > 0 else 0
            if iteration >= min_iterations and norm * contraction <= tolerance * (1 - contraction):
                self.iteration_count = iteration
                break
            # The derivatives converge one iteration after their values.
            if iteration > max(2, min_iterations) and not norm < 0.8 * last_norm:
                break
            last_norm = norm
        return OK

    cdef double filter_error(self, const double* start_rates, double length) noexcept nogil:
        cdef double[STAGE_COUNT] weights
        cdef int stage
        for stage in range(STAGE_COUNT):
            weights[stage] = ERROR_WEIGHTS[stage] / length
        combine_stages(weights, 1, self.increments, self.rhs.block_count, start_rates, self.error)
        solve_lu(
            self.real_matrix, self.rhs.size, self.pivots, self.error,
            self.rhs.stride, self.rhs.tangent_count + 1
        )
        return sqrt(self.rhs.compute_squared_norm(self.error)) / ERROR_ESTIMATE_DIVISOR

    cdef double estimate_error(
        self, const double* state, const double* start_rates, double position, double fraction
    ) noexcept nogil:
        """Return the error of the last step, relative to the tolerance."""
        cdef double length = fraction * self.rhs.length
        cdef double error = self.filter_error(start_rates, length)
        # A fast transient that the step has correctly damped requires a second filtering.
        if error > 1 and self.last_fraction == 0:
            add_vectors(state, self.error, self.rhs.block_count, self.corrections)
            if self.rhs.evaluate_rates(position, self.corrections, self.stage_rates) == OK:
                return self.filter_error(self.stage_rates, length)
        return error

    cdef void accept_step(self, double fraction) noexcept nogil:
        self.increments, self.last_increments = self.last_increments, self.increments
        self.last_fraction = fraction
