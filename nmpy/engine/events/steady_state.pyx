"""Steady state for every solver: the fixed point of one dosing cycle, by Newton's method.

As in NONMEM, T runs from 0 to II in the cycle, whatever the record's TIME (Guide VI, V.F.4).
"""

from libc.math cimport INFINITY, ceil, fabs, fmax, isfinite
from libc.string cimport memcpy

from nmpy.engine.core.kernel cimport INVALID_DOSE, NO_STEADY_STATE, OK
from nmpy.engine.core.model_data cimport ABSENT
from nmpy.engine.math.dense cimport factorise_lu, solve_lu
from nmpy.engine.math.duals cimport add_scaled_dual, set_constant

# Values of the SS item and of I_SS.
cdef enum:
    SS_RESET = 1
    SS_SUPERPOSE = 2

cdef enum:
    MAX_ITERATIONS = 60
    MAX_OVERLAPPING_DOSES = 10000  # limit on the lag time or infusion duration, in dosing intervals
    WARM_UP_CYCLES = 3             # bring a nonlinear system into the convergence region of Newton's method
    KEYS_PER_CYCLE = 16

cdef double DEFAULT_PERIOD = 100       # under a constant infusion, every period has the same fixed point
cdef double TANGENT_TOLERANCE = 1e-10  # small, because the gradient is a finite difference of tangents
cdef double RIDGE = 1e-13              # keeps I − J regular if a compartment has no inflow or outflow

# Relative changes of the amounts at which Newton's method stops, with adaptive and with replayed steps.
cdef double APPROXIMATE_TOLERANCE = 1e-3
cdef double FINAL_TOLERANCE = 1e-8


cdef class SteadyStateSolver:
    """Computes steady-state amounts and their tangents, or reports NO_STEADY_STATE."""

    def __init__(self, ModelData model_data, DoseProcessor dosing):
        cdef int compartment_count = model_data.compartment_count, stride = model_data.max_stride
        self.arena = Arena()
        self.model_data = model_data
        self.frame = dosing.frame
        self.compartments = dosing.compartments
        self.dosing = dosing
        self.compartment_count = compartment_count
        self.trough = self.arena.allocate_doubles(compartment_count * stride)
        self.newton_step = self.arena.allocate_doubles(compartment_count * stride)
        self.previous_amounts = self.arena.allocate_doubles((compartment_count + 1) * stride)
        self.phase = self.arena.allocate_doubles(stride)
        self.cycle_end_amounts = self.arena.allocate_doubles(compartment_count)
        self.newton_matrix = self.arena.allocate_doubles(compartment_count * compartment_count)
        self.pivots = self.arena.allocate_integers(compartment_count)
        self.cached_troughs = self.arena.allocate_doubles(2 * model_data.max_record_count * compartment_count)

    cdef int apply_steady_state(self, int record, int kind) noexcept nogil:
        """Set the compartments to steady state at the current time, and schedule the doses of `record`.

        `kind` is the value of SS, or of I_SS if `record` is ABSENT.
        """
        cdef int element_count = (self.compartment_count + 1) * self.frame.stride, status
        cdef bint was_output_on = self.compartments.is_output_on
        self.record = record
        self.pass_options = self.compartments.solver.options
        self.start_time = self.compartments.current_time[0]
        self.period = DEFAULT_PERIOD
        if record != ABSENT and self.model_data.records[record].interval > 0:
            self.period = self.model_data.records[record].interval
        if kind == SS_SUPERPOSE:
            memcpy(self.previous_amounts, self.compartments.amounts, element_count * sizeof(double))
            self.dosing.schedule.suspended_count = self.dosing.schedule.count
        if kind == SS_RESET or kind == SS_SUPERPOSE:
            self.compartments.zero_amounts()
        # The output compartment has no steady state.
        self.compartments.set_compartment_status(self.compartment_count, False)
        status = self.find_trough() or self.start_final_cycle()
        self.compartments.is_output_on = was_output_on
        self.dosing.schedule.suspended_count = 0
        self.dosing.sum_infusion_rates()
        if kind == SS_SUPERPOSE:
            add_scaled_dual(self.compartments.amounts, 1, self.previous_amounts, element_count - 1)
        return status

    cdef int start_final_cycle(self) noexcept nogil:
        """Set the state at the record. With a lag time, the record lies in the cycle of a previous dose."""
        cdef int status, cycle_count, index
        memcpy(
            self.compartments.amounts,
            self.trough,
            self.compartment_count * self.frame.stride * sizeof(double),
        )
        self.compartments.set_time(self.start_time)
        self.dosing.cancel_pending_events()
        if self.record == ABSENT or self.model_data.records[self.record].amount == 0:
            return OK
        cdef const double* lag = self.dosing.get_lag_time(self.record)
        if lag == NULL:
            return self.begin_cycle() or self.dosing.schedule_doses(self.record, 1)
        if not 0 < lag[0] < MAX_OVERLAPPING_DOSES * self.period:
            return INVALID_DOSE
        cycle_count = <int>ceil(lag[0] / self.period)
        set_constant(self.phase, cycle_count * self.period, self.frame.tangent_count)
        add_scaled_dual(self.phase, -1, lag, self.frame.tangent_count)
        self.compartments.set_time(0)
        status = self.begin_cycle() or self.dosing.advance_to_time(self.phase[0])
        status = status or self.compartments.apply_pre_event_jump(self.phase)
        # T = `phase` in the cycle is T = `start_time` on the subject's time axis.
        self.compartments.set_time(self.start_time)
        for index in range(self.dosing.schedule.suspended_count, self.dosing.schedule.count):
            add_scaled_dual(
                self.dosing.schedule.get_event_time(index), -1, self.phase, self.frame.tangent_count
            )
            self.dosing.schedule.get_event_time(index)[0] += self.start_time
        return status or self.dosing.schedule_doses(self.record, 1 - cycle_count)

    cdef int find_trough(self) noexcept nogil:
        cdef int tangent_count = self.frame.tangent_count, stride = self.frame.stride, compartment
        cdef int status = OK
        cdef double* cached_trough = self.cached_troughs + self.solved_count * self.compartment_count
        cdef bint is_cached = self.solved_count < self.cached_trough_count and not self.model_data.is_linear
        cdef bint needs_approximation = not (
            self.model_data.is_linear or (is_cached and self.pass_options.is_replaying)
        )
        # With no dosing cycle, the steady state is where DADT is zero at T = 0.
        cdef bint is_time_frozen = self.record == ABSENT or self.model_data.records[self.record].amount == 0
        cdef SolverOptions approximate_options = SolverOptions(
            tangent_count=0, is_replaying=self.pass_options.is_replaying, is_time_frozen=is_time_frozen
        )
        cdef SolverOptions exact_options = SolverOptions(
            tangent_count=tangent_count, is_replaying=True, is_time_frozen=is_time_frozen
        )
        self.first_interval_key = self.compartments.interval_key
        for compartment in range(self.compartment_count):
            set_constant(
                self.trough + compartment * stride,
                cached_trough[compartment] if is_cached else self.compartments.amounts[compartment * stride],
                tangent_count,
            )
        if needs_approximation:
            # Adaptive steps make the cycle map nonsmooth, so they give only an approximate fixed point.
            for _ in range(0 if is_cached else WARM_UP_CYCLES):
                status = status or self.run_cycle(approximate_options)
                for compartment in range(self.compartment_count):
                    self.trough[compartment * stride] = self.compartments.amounts[compartment * stride]
            status = status or self.run_newton_iterations(approximate_options, APPROXIMATE_TOLERANCE, False)
        status = status or self.run_newton_iterations(exact_options, FINAL_TOLERANCE, needs_approximation)
        self.compartments.interval_key = (
            self.first_interval_key + KEYS_PER_CYCLE + self.model_data.switch_time_count
        )
        if not status:
            for compartment in range(self.compartment_count):
                cached_trough[compartment] = self.trough[compartment * stride]
            self.solved_count += 1
            self.cached_trough_count = max(self.cached_trough_count, self.solved_count)
        return status

    cdef int run_newton_iterations(
        self, SolverOptions options, double tolerance, bint has_matrix
    ) noexcept nogil:
        """Apply Newton's method to the duals; tangents converge one iteration after the values."""
        cdef int iteration, index, status
        cdef double step_norm, last_step_norm = INFINITY, change, last_change = INFINITY
        for iteration in range(MAX_ITERATIONS):
            status = self.run_cycle(options)
            for index in range(self.compartment_count * self.frame.stride):
                self.newton_step[index] = self.compartments.amounts[index] - self.trough[index]
            if not status and not has_matrix:
                status = self.factorise_newton_matrix(options)
            if status:
                return status
            solve_lu(
                self.newton_matrix,
                self.compartment_count,
                self.pivots,
                self.newton_step,
                self.frame.stride,
                options.tangent_count + 1,
            )
            step_norm = self.apply_newton_step(options.tangent_count)
            if not isfinite(step_norm):
                break
            if step_norm < tolerance and (
                options.tangent_count == 0 or (self.model_data.is_linear and iteration > 0)
            ):
                return OK
            change = self.compute_max_tangent_change(options.tangent_count)
            if step_norm < tolerance and iteration > 0:
                # The remaining tangent error is the last change times the rate of convergence.
                if change * change <= TANGENT_TOLERANCE * last_change or change > 0.5 * last_change:
                    return OK
            has_matrix = self.model_data.is_linear or step_norm < fmax(1e-6, 0.01 * min(last_step_norm, 0.1))
            last_step_norm, last_change = step_norm, change
        return NO_STEADY_STATE

    cdef double apply_newton_step(self, int tangent_count) noexcept nogil:
        """Add `newton_step` to `trough`, and return the largest relative change of an amount."""
        cdef int stride = self.frame.stride, compartment
        cdef double previous_amount, max_magnitude = 0, step_norm = 0, change
        cdef double* amount
        for compartment in range(self.compartment_count):
            max_magnitude = fmax(max_magnitude, fabs(self.trough[compartment * stride]))
        for compartment in range(self.compartment_count):
            amount = self.trough + compartment * stride
            previous_amount = amount[0]
            add_scaled_dual(amount, 1, self.newton_step + compartment * stride, tangent_count)
            change = fabs(amount[0] - previous_amount) / (fabs(amount[0]) + 1e-6 * max_magnitude + 1e-100)
            if not change <= step_norm:
                step_norm = change
            if (
                not self.model_data.is_linear
                and amount[0] < 0 <= previous_amount
                and self.cycle_end_amounts[compartment] >= 0
            ):
                amount[0] = 0.1 * previous_amount
        return step_norm

    cdef double compute_max_tangent_change(self, int tangent_count) noexcept nogil:
        """Return the largest element of `newton_step`, relative to the largest amount or tangent."""
        cdef int stride = self.frame.stride, compartment, tangent_index
        cdef double max_magnitude = 1e-100, change = 0
        for compartment in range(self.compartment_count):
            for tangent_index in range(tangent_count + 1):
                max_magnitude = fmax(max_magnitude, fabs(self.trough[compartment * stride + tangent_index]))
                change = fmax(change, fabs(self.newton_step[compartment * stride + tangent_index]))
        return change / max_magnitude

    cdef int factorise_newton_matrix(self, SolverOptions options) noexcept nogil:
        """Factorise I − J, where J is the finite-difference Jacobian of the last cycle."""
        cdef int stride = self.frame.stride, i, j, status = OK
        cdef double previous_amount, step_size, max_magnitude = 0
        for i in range(self.compartment_count):
            self.cycle_end_amounts[i] = self.compartments.amounts[i * stride]
            max_magnitude = fmax(max_magnitude, fabs(self.cycle_end_amounts[i]))
        max_magnitude = max_magnitude or 1
        options.tangent_count, options.is_replaying = 0, True
        for j in range(self.compartment_count):
            previous_amount = self.trough[j * stride]
            step_size = (
                max_magnitude
                if self.model_data.is_linear
                else 1e-7 * (fabs(previous_amount) + 1e-3 * max_magnitude)
            )
            self.trough[j * stride] += step_size * self.compartments.solver.is_on[j]
            status = status or self.run_cycle(options)
            self.trough[j * stride] = previous_amount
            for i in range(self.compartment_count):
                self.newton_matrix[i * self.compartment_count + j] = (
                    (self.cycle_end_amounts[i] - self.compartments.amounts[i * stride]) / step_size
                )
            self.newton_matrix[j * self.compartment_count + j] += 1 + RIDGE
        if not status and not factorise_lu(self.newton_matrix, self.compartment_count, self.pivots):
            return NO_STEADY_STATE
        return status

    cdef int run_cycle(self, SolverOptions options) noexcept nogil:
        """Advance the amounts through one dosing cycle from `trough`, with the solver set to `options`."""
        self.compartments.solver.set_options(options)
        memcpy(
            self.compartments.amounts,
            self.trough,
            self.compartment_count * self.frame.stride * sizeof(double),
        )
        self.compartments.set_time(0)
        if options.is_time_frozen:
            self.compartments.switches_processed_until = INFINITY
        self.compartments.interval_key = self.first_interval_key
        self.dosing.cancel_pending_events()
        cdef int status = self.begin_cycle() or self.dosing.advance_to_time(self.period)
        self.compartments.solver.set_options(self.pass_options)
        return status

    cdef int begin_cycle(self) noexcept nogil:
        """Apply the dose, and start the infusions of previous cycles that are still running."""
        cdef int cycle_index, status
        if self.record == ABSENT:
            return OK
        status = self.dosing.apply_dose(self.record)
        if status:
            return status
        if self.model_data.records[self.record].amount == 0:
            set_constant(self.dosing.duration, 2 * self.period, self.frame.tangent_count)
            return self.dosing.start_infusion(self.record, 0)
        if self.dosing.duration[0] > MAX_OVERLAPPING_DOSES * self.period:
            return INVALID_DOSE
        for cycle_index in range(1, <int>ceil(self.dosing.duration[0] / self.period)):
            status = status or self.dosing.start_infusion(self.record, cycle_index * self.period)
        return status
