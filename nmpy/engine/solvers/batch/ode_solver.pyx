"""Solves the interval plans of up to SIMD_WIDTH samples together, each with its own step sizes.

One small system is limited by instruction latency; independent systems fill the pipeline.
"""

cimport cython
from libc.math cimport ceil, fabs, sqrt

from nmpy.engine.solvers.batch.interval_plan cimport (
    ADDED_AMOUNTS, END_AMOUNTS, INFUSION_RATES, IS_ON, RETAINED_FRACTIONS, PlannedInterval
)
from nmpy.engine.core.kernel cimport CANCELLED, OK, KernelFrame, is_cancelled
from nmpy.engine.math.simd cimport clear_simd, hot_void, allocate_simd_vectors
from nmpy.engine.solvers.ode.right_hand_side cimport compute_time_margin
from nmpy.engine.core.model_data cimport ModelData


cdef enum:
    MAX_ATTEMPTS = 2000  # per interval

cdef double INITIAL_STEP_FRACTION = 0.01    # of the first interval
cdef double MIN_STEP_FRACTION = 1e-12     # of the remaining time in an interval
cdef double UNDERFLOW_THRESHOLD = 1e-200       # smaller amounts become 0, to avoid slow subnormal arithmetic
# The error scale of an amount includes this multiple of `relative_tolerance` times its peak, so that a nearly
# empty depot is not integrated to full relative accuracy.
cdef double PEAK_TOLERANCE_FACTOR = 10


cdef hot_void compute_error_norms(BatchOdeSolver solver) noexcept nogil:
    cdef double relative = solver.relative_tolerance, absolute = solver.absolute_tolerance, size, scaled
    cdef const SimdVector* state = solver.method.state
    cdef const SimdVector* trial = solver.method.trial
    cdef const SimdVector* error = solver.method.error
    cdef SimdVector total
    cdef int i, sample_index
    clear_simd(&total)
    for i in range(solver.method.size):
        for sample_index in range(SIMD_WIDTH):
            size = max(fabs(state[i].part[sample_index]), fabs(trial[i].part[sample_index]))
            size += PEAK_TOLERANCE_FACTOR * relative * solver.peak_amounts[i].part[sample_index]
            scaled = error[i].part[sample_index] / (absolute + relative * size)
            total.part[sample_index] += scaled * scaled
    solver.squared_errors = total


@cython.final
cdef class SampleState:
    def __init__(self, ModelData model_data):
        self.interval_plan = IntervalPlan(model_data)
        self.step_size_controller = StepSizeController(
            model_data.compartment_count, model_data.kinetics.relative_tolerance
        )


@cython.final
cdef class BatchOdeSolver:
    """The caller sets `relative_tolerance`."""

    def __init__(self, ModelData model_data):
        self.method = Rosenbrock(model_data)
        self.absolute_tolerance = max(model_data.kinetics.absolute_tolerance, UNDERFLOW_THRESHOLD)
        self.peak_amounts = allocate_simd_vectors(self.method.arena, model_data.compartment_count)
        self.sample_states = [SampleState(model_data) for _ in range(SIMD_WIDTH)]
        for sample_index in range(SIMD_WIDTH):
            self.sample_pointers[sample_index] = <void*>self.sample_states[sample_index]

    cdef int solve_batch(self, int sample_mask, KernelFrame* polling_frame) noexcept nogil:
        """Solve the plans selected by the bits of `sample_mask`. On failure, `is_solved` stays False."""
        cdef int sample_index, i
        cdef bint has_active_sample = True
        for i in range(self.method.size):
            clear_simd(self.method.state + i)
            clear_simd(self.peak_amounts + i)
        for sample_index in range(SIMD_WIDTH):
            self.method.frames[sample_index] = NULL
            (<SampleState>self.sample_pointers[sample_index]).is_solved = False
            (<SampleState>self.sample_pointers[sample_index]).interval_index = 0
            (<SampleState>self.sample_pointers[sample_index]).step_size_controller.reset_state()
            if sample_mask >> sample_index & 1:
                self.begin_interval(sample_index, <SampleState>self.sample_pointers[sample_index])
        while has_active_sample:
            if is_cancelled(polling_frame):
                return CANCELLED
            self.method.take_step()
            compute_error_norms(self)
            has_active_sample = False
            for sample_index in range(SIMD_WIDTH):
                if self.method.frames[sample_index] != NULL:
                    self.check_step(sample_index, <SampleState>self.sample_pointers[sample_index])
                    has_active_sample |= self.method.frames[sample_index] != NULL
        return OK

    cdef void begin_interval(self, int sample_index, SampleState sample) noexcept nogil:
        cdef int index = sample.interval_index, i
        cdef bint has_dose_change = index == 0
        cdef double previous_amount, inflow
        if index == sample.interval_plan.interval_count:
            self.method.frames[sample_index] = NULL
            sample.is_solved = True
            return
        for i in range(self.method.size):
            previous_amount, inflow = (
                self.method.state[i].part[sample_index],
                sample.interval_plan.get_vector(index, INFUSION_RATES)[i]
            )
            self.method.state[i].part[sample_index] = (
                sample.interval_plan.get_vector(index, ADDED_AMOUNTS)[i]
                + previous_amount * sample.interval_plan.get_vector(index, RETAINED_FRACTIONS)[i]
            )
            self.peak_amounts[i].part[sample_index] *= (
                sample.interval_plan.get_vector(index, RETAINED_FRACTIONS)[i]
            )
            has_dose_change |= self.method.state[i].part[sample_index] != previous_amount
            has_dose_change |= self.method.inflow[i].part[sample_index] != inflow
            self.method.inflow[i].part[sample_index] = inflow
            self.method.is_on[i].part[sample_index] = sample.interval_plan.get_vector(index, IS_ON)[i]
        cdef const PlannedInterval* interval = sample.interval_plan.intervals + index
        self.method.attach_frame(sample_index, sample.interval_plan.get_frame(index))
        self.method.time.part[sample_index] = interval.start
        self.method.min_time.part[sample_index] = (
            interval.start + compute_time_margin(interval.start, interval.end)
        )
        self.method.max_time.part[sample_index] = (
            interval.end - compute_time_margin(interval.start, interval.end)
        )
        sample.remaining_time = interval.end - interval.start
        sample.attempt_count = 0
        if has_dose_change:
            sample.step_size_controller.restart_after_dose()
            sample.step_size_controller.is_stiff = True
            sample.step_size_controller.step_size = (
                sample.step_size_controller.step_size or INITIAL_STEP_FRACTION * sample.remaining_time
            )
        self.plan_step(sample_index, sample)

    cdef void plan_step(self, int sample_index, SampleState sample) noexcept nogil:
        """Set the step size that divides the remaining time into equal steps."""
        self.method.step_size.part[sample_index] = sample.remaining_time / ceil(
            sample.remaining_time / sample.step_size_controller.get_max_step_size()
        )

    cdef void check_step(self, int sample_index, SampleState sample) noexcept nogil:
        cdef double step_size = self.method.step_size.part[sample_index]
        cdef double error = sqrt(self.squared_errors.part[sample_index])
        cdef int i
        sample.step_size_controller.adjust_step_size(step_size, error)
        sample.attempt_count += 1
        if error <= 1:
            self.accept_step(sample_index)
            sample.remaining_time -= step_size
        if sample.remaining_time == 0:
            for i in range(self.method.size):
                sample.interval_plan.get_vector(sample.interval_index, END_AMOUNTS)[i] = (
                    self.method.state[i].part[sample_index]
                )
            sample.interval_index += 1
            self.begin_interval(sample_index, sample)
        elif sample.attempt_count < MAX_ATTEMPTS and step_size > MIN_STEP_FRACTION * sample.remaining_time:
            self.plan_step(sample_index, sample)
        else:
            self.method.frames[sample_index] = NULL

    cdef void accept_step(self, int sample_index) noexcept nogil:
        """Accept `trial`. An amount negative within its error becomes 0, so that its powers are defined."""
        cdef int i
        cdef double amount
        self.method.time.part[sample_index] = (
            self.method.time.part[sample_index] + self.method.step_size.part[sample_index]
        )
        for i in range(self.method.size):
            amount = self.method.trial[i].part[sample_index]
            if -fabs(self.method.error[i].part[sample_index]) <= amount < UNDERFLOW_THRESHOLD:
                amount = 0
            self.method.state[i].part[sample_index] = amount
            self.peak_amounts[i].part[sample_index] = max(
                self.peak_amounts[i].part[sample_index], fabs(amount)
            )
