"""The explicit Runge-Kutta method of order 8 by Dormand and Prince, with error estimates of orders 5 and 3.

The coefficients are those of DOP853: Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I,
section II.10.
"""

cimport cython
from libc.math cimport sqrt

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport OK
from nmpy.engine.math.simd cimport (
    SIMD_WIDTH, SimdVector, add_scaled_simd, get_simd_view, clear_simd, hot_void, copy_simd
)
from nmpy.engine.solvers.ode.exponential_decay cimport check_decay_values
from nmpy.engine.solvers.ode.right_hand_side cimport allocate_state_vectors


cdef enum:
    STAGE_COUNT = 12
    INNER_STAGE = 4  # its node is irrational, so it cannot alias with a periodic right-hand side


# A weighted sum of the stage rates.
cdef struct StageCombination:
    int count
    int stages[STAGE_COUNT]
    double weights[STAGE_COUNT]


cdef StageCombination make_combination(dict weights):
    cdef StageCombination result
    result.count = len(weights)
    for index, stage in enumerate(weights):
        result.stages[index], result.weights[index] = stage, weights[stage]
    return result


cdef double[STAGE_COUNT] NODES = [
    0.0, 0.05260015195876773, 0.0789002279381516, 0.1183503419072274, 0.2816496580927726,
    0.3333333333333333, 0.25, 0.3076923076923077, 0.6512820512820513, 0.6, 0.8571428571428571, 1.0,
]
STAGE_WEIGHTS = [
    {0: 0.05260015195876773},
    {0: 0.0197250569845379, 1: 0.0591751709536137},
    {0: 0.02958758547680685, 2: 0.08876275643042054},
    {0: 0.2413651341592667, 2: -0.8845494793282861, 3: 0.924834003261792},
    {0: 0.037037037037037035, 3: 0.17082860872947386, 4: 0.12546768756682242},
    {0: 0.037109375, 3: 0.17025221101954405, 4: 0.06021653898045596, 5: -0.017578125},
    {
        0: 0.03709200011850479, 3: 0.17038392571223998, 4: 0.10726203044637328, 5: -0.015319437748624402,
        6: 0.008273789163814023,
    },
    {
        0: 0.6241109587160757, 3: -3.3608926294469414, 4: -0.868219346841726, 5: 27.59209969944671,
        6: 20.154067550477894, 7: -43.48988418106996,
    },
    {
        0: 0.47766253643826434, 3: -2.4881146199716677, 4: -0.590290826836843, 5: 21.230051448181193,
        6: 15.279233632882423, 7: -33.28821096898486, 8: -0.020331201708508627,
    },
    {
        0: -0.9371424300859873, 3: 5.186372428844064, 4: 1.0914373489967295, 5: -8.149787010746927,
        6: -18.52006565999696, 7: 22.739487099350505, 8: 2.4936055526796523, 9: -3.0467644718982196,
    },
    {
        0: 2.273310147516538, 3: -10.53449546673725, 4: -2.0008720582248625, 5: -17.9589318631188,
        6: 27.94888452941996, 7: -2.8589982771350235, 8: -8.87285693353063, 9: 12.360567175794303,
        10: 0.6433927460157636,
    },
]
EIGHTH_ORDER = {
    0: 0.054293734116568765, 5: 4.450312892752409, 6: 1.8915178993145003, 7: -5.801203960010585,
    8: 0.3111643669578199, 9: -0.1521609496625161, 10: 0.20136540080403034, 11: 0.04471061572777259,
}
THIRD_ORDER = {0: 0.2440944881889764, 8: 0.7338466882816118, 11: 0.022058823529411766}
FIFTH_ORDER_ERROR_WEIGHTS = {
    0: 0.01312004499419488, 5: -1.2251564463762044, 6: -0.4957589496572502, 7: 1.6643771824549864,
    8: -0.35032884874997366, 9: 0.3341791187130175, 10: 0.08192320648511571, 11: -0.022355307863886294,
}
# The error estimate of DOP853 vanishes near step size × rate = -5.6, where the step is inaccurate. These are
# the only weights that cancel all terms up to order 6, scaled to approximate the true error there.
SIXTH_ORDER_ERROR_WEIGHTS = {
    0: 0.017886498852303055, 5: -4.8562631180161695, 6: -1.4988182045771472, 7: 6.115828685236229,
    8: -0.5096583351624443, 9: 0.7116495470688056, 10: 0.019374926598421993,
}

cdef StageCombination[STAGE_COUNT - 1] STAGE_COMBINATIONS = (
    [make_combination(weights) for weights in STAGE_WEIGHTS]
)
cdef StageCombination SOLUTION = make_combination(EIGHTH_ORDER)
cdef StageCombination FIFTH_ORDER_ERROR = make_combination(FIFTH_ORDER_ERROR_WEIGHTS)
cdef StageCombination SIXTH_ORDER_ERROR = make_combination(SIXTH_ORDER_ERROR_WEIGHTS)
cdef StageCombination THIRD_ORDER_ERROR = make_combination(
    {stage: weight - THIRD_ORDER.get(stage, 0) for stage, weight in EIGHTH_ORDER.items()}
)


cdef inline void combine_stages(
    const StageCombination* terms, double length, const double* stage_rates, int block_count,
    const double* base, double* result
) noexcept nogil:
    """result = base + length · (weighted sum of `stage_rates`). `base` may be NULL."""
    cdef int block_index, term
    cdef SimdVector total
    for block_index in range(block_count):
        if base == NULL:
            clear_simd(&total)
        else:
            copy_simd(&total, get_simd_view(base) + block_index)
        for term in range(terms.count):
            add_scaled_simd(
                &total, length * terms.weights[term],
                get_simd_view(stage_rates) + terms.stages[term] * block_count + block_index
            )
        copy_simd(get_simd_view(result) + block_index, &total)


cdef hot_void evaluate_stages(
    DormandPrince method, const double* state, double position, double fraction, double* amounts
) noexcept nogil:
    cdef int block_count = method.rhs.block_count, stage
    cdef double length = fraction * method.rhs.length
    cdef double* stage_rates = method.stage_rates
    for stage in range(1, STAGE_COUNT):
        combine_stages(
            &STAGE_COMBINATIONS[stage - 1], length, method.stage_rates, block_count, state, amounts
        )
        stage_rates += block_count * SIMD_WIDTH
        method.status = method.rhs.evaluate_rates(position + NODES[stage] * fraction, amounts, stage_rates)
        if method.status != OK:
            return
        check_decay_values(method.decay_solver, amounts, stage_rates)
        if stage == INNER_STAGE or stage == STAGE_COUNT - 1:
            method.decay_solver.check_derivatives(state, method.stage_rates, amounts, stage_rates)


cdef hot_void apply_combination(
    DormandPrince method, const StageCombination* terms, double length, const double* base, double* result
) noexcept nogil:
    combine_stages(terms, length, method.stage_rates, method.rhs.block_count, base, result)


cdef inline double compute_squared_error(
    DormandPrince method, const StageCombination* terms, double length
) noexcept nogil:
    apply_combination(method, terms, length, NULL, method.error)
    return method.rhs.compute_squared_norm(method.error)


@cython.final
cdef class DormandPrince:
    def __init__(self, Arena arena, RightHandSide rhs, pattern):
        self.rhs = rhs
        self.decay_solver = ExponentialDecaySolver(arena, rhs, pattern)
        self.stage_rates = allocate_state_vectors(arena, rhs, STAGE_COUNT)
        self.error = allocate_state_vectors(arena, rhs, 1)

    cdef int take_step(
        self, const double* state, double position, double fraction, const CompartmentMask* replayed_mask,
        double* end
    ) noexcept nogil:
        cdef double length = fraction * self.rhs.length
        self.decay_solver.begin_step(state, self.stage_rates, replayed_mask)
        evaluate_stages(self, state, position, fraction, end)
        if self.status == OK:
            apply_combination(self, &SOLUTION, length, state, end)
            self.decay_solver.solve_exactly(state, self.stage_rates, length, end)
        return self.status

    cdef double estimate_error(self, const double* state, const double* end, double fraction) noexcept nogil:
        """Return the error of the last step, relative to the tolerance."""
        cdef double length = fraction * self.rhs.length
        self.rhs.set_error_weights(state, end)
        self.decay_solver.zero_error_weights()
        cdef double third_order = compute_squared_error(self, &THIRD_ORDER_ERROR, length)
        cdef double sixth_order = compute_squared_error(self, &SIXTH_ORDER_ERROR, length)
        cdef double fifth_order = compute_squared_error(self, &FIFTH_ORDER_ERROR, length)
        cdef double combined = (
            fifth_order * fifth_order / (fifth_order + 0.01 * third_order) if fifth_order != 0 else 0
        )
        return sqrt(sixth_order if sixth_order > combined else combined)
