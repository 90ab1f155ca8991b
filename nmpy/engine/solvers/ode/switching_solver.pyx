"""Integrates a nonlinear system whose $DES has switches at unknown times, ending a step at each."""

cimport cython

from nmpy.engine.core.kernel cimport CHATTERING, OK, is_cancelled
from nmpy.engine.math.simd cimport SIMD_WIDTH
from nmpy.engine.solvers.ode.dop853 cimport ACCURATE_STAGE_COUNT, FIRST_ACCURATE_STAGE
from nmpy.engine.solvers.ode.radau cimport STAGE_COUNT as RADAU_STAGE_COUNT
from nmpy.engine.solvers.ode.solver cimport OdeSolver
from nmpy.engine.solvers.ode.step_history cimport RecordedStep
from nmpy.engine.solvers.ode.switch_bounds cimport StepSamples
from nmpy.engine.solvers.ode.switch_locator cimport (
    NO_SWITCH, SWITCH_INSIDE, UNRESOLVED, StepOutcome, SwitchLocator
)


cdef enum:
    MAX_ROOT_ITERATIONS = 200
    MAX_CLUSTERED_SWITCHES = 200  # within CLUSTER_FRACTION of an interval, beyond which $DES is chattering

cdef double CLUSTER_FRACTION = 1e-6
cdef double NOT_FOUND = -1


@cython.final
cdef class SwitchingOdeSolver(OdeSolver):
    """An OdeSolver that finds the root of each switch's argument. Returns CHATTERING if switches cluster."""

    cdef SwitchLocator locator
    cdef double cluster_start
    cdef int cluster_size

    def __init__(self, int size, int max_stride, layout, relative_tolerance, absolute_tolerance):
        super().__init__(size, max_stride, layout, relative_tolerance, absolute_tolerance)
        self.locator = SwitchLocator(self.arena, self.rhs, layout, max_stride)

    cdef void enter_interval(self, const double* inflow, double start, double end) noexcept nogil:
        OdeSolver.enter_interval(self, inflow, start, end)
        self.locator.enter_interval(self.has_pending_start_switch)

    cdef void reset_state(self, const double* amounts) noexcept nogil:
        OdeSolver.reset_state(self, amounts)
        self.cluster_start = self.cluster_size = 0
        self.locator.start_attempt(self.state)

    cdef int evaluate_start(self) noexcept nogil:
        return self.locator.commit_state(self.position, self.state, self.explicit.stage_rates)

    cdef int try_step(self, double fraction) noexcept nogil:
        self.locator.copy_variables(self.locator.step_variables, True)
        return OdeSolver.try_step(self, fraction)

    cdef int finish_step(self, const RecordedStep* step) noexcept nogil:
        return (self.apply_switches() if step.ends_at_switch else OK) or self.evaluate_start()

    cdef bint replay_steps(self, const double* amounts, const RecordedStep* step) noexcept nogil:
        """A step that ended at a switch ends at its new position. Any other switch fails the replay."""
        cdef double end
        self.reset_state(amounts)
        while not is_cancelled(self.frame) and self.evaluate_start() == OK:
            if self.position == 1:
                return True
            end = step.end
            if step.ends_at_switch:
                end = self.locate_switch(step, end, 1 if end == 1 else step[1].end)
            elif not self.repeat_with_arguments(step, end) or self.locator.has_crossed_switch():
                return False
            if end == NOT_FOUND or end < step.end == 1:
                return False
            self.accept_step(end, step.iteration_count > 0)
            if step.ends_at_switch and self.apply_switches() != OK:
                return False
            step += 1
        return False

    cdef bint repeat_with_arguments(self, const RecordedStep* step, double end) noexcept nogil:
        return (
            end > self.position
            and self.repeat_step(step, end)
            and self.locator.evaluate_arguments(end, self.trial, self.state) == OK
        )

    cdef double locate_switch(self, const RecordedStep* step, double end, double upper) noexcept nogil:
        """Shortens `step` to end just past its first switch, by Newton's method with bisection.

        `end` is the first guess, and `upper` its limit. Returns the position of `trial`, or NOT_FOUND.
        """
        cdef double lower = self.position, overshoot = self.locator.resolution, offset
        for _ in range(MAX_ROOT_ITERATIONS):
            if not lower < end <= upper:
                end = upper if upper - lower <= 2 * overshoot else 0.5 * (lower + upper)
            if not self.repeat_with_arguments(step, end):
                break
            offset = self.locator.estimate_switch_offset()
            if self.locator.has_crossed_switch():
                if -offset <= 2 * overshoot or end - lower <= 2 * overshoot:
                    return end
                upper = end
            elif end == upper:
                break
            else:
                lower = end
                if offset <= overshoot:  # the change of the argument is below rounding error
                    overshoot *= 4
            end += offset + overshoot
        return NOT_FOUND

    cdef int apply_switches(self) noexcept nogil:
        self.radau.last_fraction = 0
        if self.position > self.cluster_start + CLUSTER_FRACTION:
            self.cluster_start, self.cluster_size = self.position, 0
        self.cluster_size += 1
        if self.cluster_size > MAX_CLUSTERED_SWITCHES:
            return CHATTERING
        return self.locator.apply_switches(self.position, self.state)

    cdef bint truncate_step(self, RecordedStep* step, bint may_reject) noexcept nogil:
        """Truncate the trial `step` at its first switch, if any. Return False if a smaller step is required.
        """
        cdef StepOutcome outcome = NO_SWITCH
        cdef StepSamples samples = StepSamples(
            self.position, step.end, self.state, self.trial, self.explicit.stage_rates,
            self.radau.stage_rates, RADAU_STAGE_COUNT, 0
        )
        cdef double guess
        if not self.controller.is_stiff:
            samples.stage_rates = (
                self.explicit.stage_rates + FIRST_ACCURATE_STAGE * self.rhs.block_count * SIMD_WIDTH
            )
            samples.stage_count, samples.monotonic = ACCURATE_STAGE_COUNT, step.exact_compartments
        if self.locator.classify_step(&samples, may_reject, &outcome) != OK or outcome == UNRESOLVED:
            return False
        if outcome == SWITCH_INSIDE:
            guess = step.end + self.locator.estimate_switch_offset()
            guess = self.position if self.locator.has_crossed_at_start() else guess
            step.end = self.locate_switch(step, guess + self.locator.resolution, step.end)
            step.ends_at_switch = True
        return step.end != NOT_FOUND
