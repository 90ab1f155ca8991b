"""One step of the linearly implicit method RODAS, of order 4, for SIMD_WIDTH systems at once.

It has no iterations, so all systems execute the same operations, whatever their times and step sizes. See
Hairer and Wanner, Solving Ordinary Differential Equations II, sections IV.7 and VI.4.
"""

cimport cython
from libc.math cimport NAN, isfinite

from nmpy.engine.core.kernel cimport OK
from nmpy.engine.math.simd cimport (
    add_product_simd, add_scaled_simd, clear_simd, hot_void, allocate_simd_vectors,
    set_negative_reciprocal_simd, set_scaled_simd, copy_simd
)
from nmpy.engine.math.sparse cimport (
    clear_entries, create_pattern, factorise_sparse, multiply_simd, solve_sparse
)
from nmpy.engine.core.model_data cimport ModelData

from nmpy.engine.solvers.sparsity import CompartmentGraph


cdef enum:
    STAGE_COUNT = 6

cdef double GAMMA = 0.25
cdef double TIME_DIFFERENCE_FRACTION = 1e-5  # of `step_size`: the finite-difference step in time

cdef double[STAGE_COUNT] NODES = [0, 0.386, 0.21, 0.63, 1, 1]
cdef double[STAGE_COUNT] TIME_DERIVATIVE_WEIGHTS = [0.25, -0.1043, 0.1035, -0.0362, 0, 0]
# Weights of the previous increments, by stage: a_ij in the state, and c_ij added to the rates.
cdef double[15] STATE_WEIGHTS = [
    1.544,
    0.9466785280815826, 0.2557011698983284,
    3.314825187068521, 2.896124015972201, 0.9986419139977817,
    1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895,
    1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1,
]
cdef double[15] RATE_WEIGHTS = [
    -5.6688,
    -2.430093356833875, -0.2063599157091915,
    -0.1073529058151375, -9.594562251023355, -20.47028614809616,
    7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616,
    8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054,
]


cdef inline KernelFrame* load_frame(
    Rosenbrock method, int sample_index, double node, const SimdVector* amounts
) noexcept nogil:
    cdef double time = method.time.part[sample_index] + node * method.step_size.part[sample_index]
    cdef int i
    method.current_time = min(
        max(time, method.min_time.part[sample_index]), method.max_time.part[sample_index]
    )
    for i in range(method.size):
        method.amounts[i] = amounts[i].part[sample_index]
    return method.frames[sample_index]


cdef inline void evaluate_rates(
    Rosenbrock method, double node, const SimdVector* amounts, SimdVector* rates
) noexcept nogil:
    """Write `rates` at `node`. If $DES fails, a rate is NaN, and so is the error of the step."""
    cdef int sample_index, i
    for sample_index in range(SIMD_WIDTH):
        if method.frames[sample_index] != NULL:
            if method.kernel.des(load_frame(method, sample_index, node, amounts)) != OK:
                method.rates[0] = NAN
            for i in range(method.size):
                rates[i].part[sample_index] = method.rates[i]
    for i in range(method.size):
        add_scaled_simd(rates + i, 1, method.inflow + i)
        multiply_simd(rates + i, method.is_on + i)


cdef inline void factorise_iteration_matrix(
    Rosenbrock method, const SimdVector* negative_inverse_step
) noexcept nogil:
    """Factorise I / (γ step_size) - J. As in Radau, a non-finite entry of J is replaced by 0."""
    cdef int sample_index, entry, i
    cdef SimdVector* entries = method.system.entries
    clear_entries(&method.system)
    for sample_index in range(SIMD_WIDTH):
        if method.frames[sample_index] == NULL:
            continue
        if method.kernel.jacobian(load_frame(method, sample_index, 0, method.state)) == OK:
            for entry in range(method.entry_count):
                if isfinite(method.jacobian[entry]):
                    entries[method.entry_offsets[entry]].part[sample_index] = method.jacobian[entry]
    for entry in range(method.entry_count):
        multiply_simd(
            entries + method.entry_offsets[entry], method.is_on + method.entry_offsets[entry] // method.size
        )
    for i in range(method.size):
        add_scaled_simd(entries + i * method.size + i, 1 / GAMMA, negative_inverse_step)
    factorise_sparse(&method.system)


cdef inline void sum_increments(
    Rosenbrock method, const double* weights, double sign, int stage, int i, SimdVector* total
) noexcept nogil:
    cdef int previous_stage
    weights += stage * (stage - 1) // 2
    for previous_stage in range(stage):
        add_scaled_simd(
            total, sign * weights[previous_stage], method.increments + previous_stage * method.size + i
        )


cdef inline void compute_time_derivative(Rosenbrock method, const SimdVector* rates) noexcept nogil:
    cdef int i
    evaluate_rates(method, TIME_DIFFERENCE_FRACTION, method.state, method.time_derivative)
    for i in range(method.size):
        add_scaled_simd(method.time_derivative + i, -1, rates + i)
        set_scaled_simd(method.time_derivative + i, 1 / TIME_DIFFERENCE_FRACTION, method.time_derivative + i)


cdef hot_void compute_step(Rosenbrock method) noexcept nogil:
    cdef int stage, i
    cdef SimdVector negative_inverse_step, total
    cdef SimdVector* increments
    set_negative_reciprocal_simd(&negative_inverse_step, &method.step_size)
    factorise_iteration_matrix(method, &negative_inverse_step)
    for stage in range(STAGE_COUNT):
        increments = method.increments + stage * method.size
        for i in range(method.size):
            copy_simd(&total, method.state + i)
            sum_increments(method, STATE_WEIGHTS, 1, stage, i, &total)
            copy_simd(method.trial + i, &total)
        evaluate_rates(method, NODES[stage], method.trial, increments)
        if stage == 0 and method.reads_time:
            compute_time_derivative(method, increments)
        for i in range(method.size):
            clear_simd(&total)
            sum_increments(method, RATE_WEIGHTS, -1, stage, i, &total)
            add_product_simd(increments + i, &total, &negative_inverse_step)
            add_scaled_simd(increments + i, TIME_DERIVATIVE_WEIGHTS[stage], method.time_derivative + i)
        solve_sparse(&method.system, increments)
    for i in range(method.size):
        add_scaled_simd(method.trial + i, 1, method.error + i)


@cython.final
cdef class Rosenbrock:
    def __init__(self, ModelData model_data):
        cdef Arena arena = Arena()
        cdef int size = model_data.compartment_count
        pattern = model_data.layout.jacobian_pattern
        self.arena, self.kernel, self.size = arena, model_data.kernel, size
        self.reads_time = model_data.layout.des_reads_time
        self.entry_count = len(pattern)
        self.entry_offsets = arena.copy_integers([target * size + source for target, source in pattern])
        lower, upper = CompartmentGraph(size, pattern).compute_lu_pattern()
        self.system = SparseSystem(
            size, allocate_simd_vectors(arena, size * size), create_pattern(arena, lower),
            create_pattern(arena, upper)
        )
        self.state = allocate_simd_vectors(arena, size)
        self.inflow = allocate_simd_vectors(arena, size)
        self.is_on = allocate_simd_vectors(arena, size)
        self.trial = allocate_simd_vectors(arena, size)
        self.time_derivative = allocate_simd_vectors(arena, size)
        self.increments = allocate_simd_vectors(arena, STAGE_COUNT * size)
        self.error = self.increments + (STAGE_COUNT - 1) * size  # the last stage raises the order from 3 to 4
        self.amounts = arena.allocate_doubles(size + 1)
        self.rates = arena.allocate_doubles(size + 1)
        self.jacobian = arena.allocate_doubles(self.entry_count)

    cdef void attach_frame(self, int sample_index, KernelFrame* frame) noexcept nogil:
        self.frames[sample_index] = frame
        frame.time, frame.amounts = &self.current_time, self.amounts
        frame.rates, frame.jacobian = self.rates, self.jacobian

    cdef void take_step(self) noexcept nogil:
        compute_step(self)
