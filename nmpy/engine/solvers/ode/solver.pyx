"""Integrates a nonlinear system. The derivatives go through the same steps as their values."""

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, ceil, fabs, isfinite
from libc.string cimport memcpy

from nmpy.engine.core.kernel cimport (
    CANCELLED, OUT_OF_MEMORY, NOT_FINITE, OK, TOO_MANY_STEPS, KernelFrame, Kernel, is_cancelled
)
from nmpy.engine.solvers.ode.right_hand_side cimport allocate_state_vectors


cdef enum:
    MAX_ATTEMPTS = 50000    # in one interval
    MAX_FORCED_STEPS = 200  # minimum-size steps that fail the error test, as at a discontinuity

# the error assigned if Newton does not converge; it roughly halves the step size
cdef double NEWTON_FAILURE_ERROR = 20


cdef inline double compute_min_fraction(double position) noexcept nogil:
    return 1e-20 + 32 * DBL_EPSILON * position


cdef class OdeSolver(Solver):
    """Selects DOP853 or Radau IIA for each step. Solver states the contract."""

    def __init__(self, int size, int max_stride, layout, relative_tolerance, absolute_tolerance):
        super().__init__(size, max_stride)
        pattern = layout.jacobian_pattern
        tolerances = relative_tolerance, absolute_tolerance
        self.rhs = RightHandSide(self.arena, size, max_stride, pattern, tolerances)
        self.rhs.is_on = self.is_on
        self.explicit = DormandPrince(self.arena, self.rhs, pattern)
        self.radau = Radau(self.arena, self.rhs)
        self.controller = StepSizeController(size, self.rhs.relative_tolerance)
        self.history = StepHistory()
        self.state = allocate_state_vectors(self.arena, self.rhs, 1)
        self.trial = allocate_state_vectors(self.arena, self.rhs, 1)
        self.last_inflow = self.arena.allocate_doubles(size)

    cdef int attach_kernel(self, KernelFrame* frame, const Kernel* kernel) except -1:
        self.rhs.frame, self.rhs.kernel = frame, kernel
        return Solver.attach_kernel(self, frame, kernel)

    cdef void begin_pass(self) noexcept nogil:
        self.controller.reset_state()
        self.explicit.decay_solver.exact_compartments = 0
        if not self.options.is_replaying:
            self.history.clear_steps()

    cdef int advance_interval(
        self, double* amounts, const double* inflow, double start, double end, int key
    ) noexcept nogil:
        cdef int status = OK
        cdef const RecordedStep* steps = (
            self.history.find_steps(key, start, end - start) if self.options.is_replaying else NULL
        )
        self.enter_interval(inflow, start, end)
        if self.has_dose_change(amounts, inflow) or self.controller.step_size == 0:
            self.controller.restart_after_dose()
        if steps == NULL or not self.replay_steps(amounts, steps):
            if self.options.is_replaying:
                status = self.integrate_interval(amounts)
            else:
                status = self.record_steps(amounts, key)
        self.rhs.leave_interval()
        if status == OK:
            memcpy(amounts, self.state, self.compartment_count * self.frame.stride * sizeof(double))
        else:
            self.failure_time = start + self.position * (end - start)
            self.failure_compartment = self.rhs.failure_compartment
        return status

    cdef int compute_rates(
        self, double* amounts, const double* inflow, double time, int side, double* rates
    ) noexcept nogil:
        cdef int tangent_count = self.frame.tangent_count, i
        cdef double shifted_time = time + side * (4 * DBL_EPSILON * fabs(time) + DBL_MIN)
        self.frame.tangent_count = 0
        self.rhs.enter_interval(inflow, shifted_time, shifted_time, True)
        cdef int status = self.rhs.evaluate_rates(0, amounts, self.trial)
        self.rhs.leave_interval()
        self.frame.tangent_count = tangent_count
        for i in range(self.compartment_count):
            rates[i] = self.trial[i * self.frame.stride]
        if status != OK:
            self.failure_time, self.failure_compartment = time, self.rhs.failure_compartment
        return status

    cdef void enter_interval(self, const double* inflow, double start, double end) noexcept nogil:
        self.rhs.enter_interval(inflow, start, end, self.options.is_time_frozen)

    cdef bint has_dose_change(self, const double* amounts, const double* inflow) noexcept nogil:
        """Return whether an amount or infusion rate changed since the last interval. Updates `last_inflow`.
        """
        cdef int stride = self.frame.stride, i
        cdef bint has_changed = False
        cdef double rate
        for i in range(self.compartment_count):
            rate = inflow[i * stride] if inflow != NULL else 0
            has_changed |= amounts[i * stride] != self.state[i * stride] or rate != self.last_inflow[i]
            self.last_inflow[i] = rate
        return has_changed

    cdef void reset_state(self, const double* amounts) noexcept nogil:
        memcpy(self.state, amounts, self.compartment_count * self.frame.stride * sizeof(double))
        self.position = self.fastest_rate = self.radau.last_fraction = 0

    cdef double update_jacobian(self) noexcept nogil:
        if self.fastest_rate == 0:
            self.rhs.compute_jacobian(self.position, self.state)
            self.fastest_rate = self.rhs.estimate_fastest_rate(
                self.state, self.explicit.decay_solver.exact_compartments
            )
        return self.fastest_rate

    cdef int evaluate_start(self) noexcept nogil:
        """Evaluate the rates at `state`, which are the first stage of the next step."""
        return self.rhs.evaluate_rates(self.position, self.state, self.explicit.stage_rates)

    cdef void accept_step(self, double end, bint is_stiff) noexcept nogil:
        if is_stiff:
            self.radau.accept_step(end - self.position)
        else:
            self.radau.last_fraction = 0
        self.state, self.trial = self.trial, self.state
        self.position = end
        self.fastest_rate = 0

    cdef bint replay_steps(self, const double* amounts, const RecordedStep* step) noexcept nogil:
        """Return False if the recorded steps fail with the current parameters."""
        self.reset_state(amounts)
        while self.position < 1:
            if is_cancelled(self.frame) or (step.iteration_count == 0 and self.evaluate_start() != OK):
                return False
            if not self.repeat_step(step, step.end):
                return False
            self.accept_step(step.end, step.iteration_count > 0)
            step += 1
        return True

    cdef bint repeat_step(self, const RecordedStep* step, double end) noexcept nogil:
        """Sets `trial` by the method of `step`. An explicit step needs `evaluate_start` first."""
        cdef double fraction = end - self.position
        cdef int status
        if step.iteration_count:
            self.update_jacobian()
            status = self.radau.take_step(
                self.state, self.position, fraction, step.iteration_count, self.trial
            )
            return status == OK and self.radau.iteration_count > 0
        status = self.explicit.take_step(
            self.state, self.position, fraction, &step.exact_compartments, self.trial
        )
        return status == OK and self.explicit.decay_solver.exact_compartments == step.exact_compartments

    cdef int record_steps(self, const double* amounts, int key) noexcept nogil:
        if not self.history.begin_interval(key):
            return OUT_OF_MEMORY
        cdef int status = self.integrate_interval(amounts)
        if status == OK:
            self.history.end_interval(self.rhs.start, self.rhs.length)
        return status

    cdef int integrate_interval(self, const double* amounts) noexcept nogil:
        cdef int _attempt, forced_count = 0, status
        cdef double end, fraction
        cdef bint is_min_step
        cdef RecordedStep step
        self.reset_state(amounts)
        status = self.evaluate_start()
        if status != OK:
            return status
        if self.controller.step_size == 0:
            self.controller.step_size = min(
                self.rhs.length, 0.4 * self.controller.stiffness_threshold / self.update_jacobian()
            )
        for _attempt in range(MAX_ATTEMPTS):
            if is_cancelled(self.frame):
                return CANCELLED
            end = self.plan_step()
            fraction = end - self.position
            is_min_step = fraction < 2 * compute_min_fraction(self.position)
            status = self.try_step(fraction)
            self.controller.adjust_step_size(fraction * self.rhs.length, self.error)
            if is_min_step and not self.error <= 1:
                forced_count += 1
                if (
                    status != OK or forced_count > MAX_FORCED_STEPS
                    or self.controller.is_stiff and self.radau.iteration_count == 0
                ):
                    break
            if not (self.error <= 1 or is_min_step):
                continue
            step = RecordedStep(
                end, self.radau.iteration_count * self.controller.is_stiff,
                self.explicit.decay_solver.exact_compartments, False
            )
            if not self.truncate_step(&step, not is_min_step):
                self.controller.halve_step(fraction * self.rhs.length)
                continue
            if not (self.options.is_replaying or self.history.add_step(step)):
                return OUT_OF_MEMORY
            self.accept_step(step.end, self.controller.is_stiff)
            status = self.finish_step(&step)
            if status != OK or step.end == 1:
                return status
        if status == OK:
            self.set_failure_compartment()
        return status or TOO_MANY_STEPS

    cdef bint truncate_step(self, RecordedStep* step, bint may_reject) noexcept nogil:
        """A subclass may shorten the trial `step`, or return False to require a smaller one."""
        return True

    cdef int finish_step(self, const RecordedStep* step) noexcept nogil:
        """Prepare for the step that follows the accepted `step`."""
        return OK if step.end == 1 else self.evaluate_start()

    cdef double plan_step(self) noexcept nogil:
        """Select the method and return the step's end position, dividing the remainder into equal steps."""
        cdef double length = self.rhs.length, remaining = 1 - self.position
        if self.controller.is_stiff:
            self.controller.select_explicit_if_cheaper(self.update_jacobian(), length)
        elif self.controller.should_test_stiffness(remaining * length):
            self.controller.select_implicit_if_stiff(self.update_jacobian())
        cdef double fraction = max(
            self.controller.get_max_step_size() / length, compute_min_fraction(self.position)
        )
        return 1 if fraction >= remaining else self.position + remaining / ceil(remaining / fraction)

    cdef int try_step(self, double fraction) noexcept nogil:
        """Sets `trial` and `error`."""
        cdef int status
        self.error = INFINITY
        if self.controller.is_stiff:
            status = self.radau.take_step(self.state, self.position, fraction, 0, self.trial)
            if status == OK and self.radau.iteration_count == 0:
                self.error = NEWTON_FAILURE_ERROR
            elif status == OK:
                self.error = self.radau.estimate_error(
                    self.state, self.explicit.stage_rates, self.position, fraction
                )
        else:
            status = self.explicit.take_step(self.state, self.position, fraction, NULL, self.trial)
            if status == OK:
                self.error = self.explicit.estimate_error(self.state, self.trial, fraction)
        if status == OK and not isfinite(self.error):
            self.set_failure_compartment()
            return NOT_FINITE
        return status

    cdef void set_failure_compartment(self) noexcept nogil:
        cdef const double* error = self.radau.corrections if self.controller.is_stiff else self.explicit.error
        self.rhs.failure_compartment = self.rhs.find_largest_error(error)
