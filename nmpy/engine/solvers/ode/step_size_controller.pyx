"""Selects the size of each step, and the method with the lower cost per unit time."""

cimport cython
from libc.math cimport sqrt


cdef enum:
    INITIAL_MIN_EXPLICIT_STEPS = 4  # doubled if the implicit method is abandoned within MAX_ABANDONED_STEPS
    MIN_EXPLICIT_STEPS_LIMIT = 256
    MAX_ABANDONED_STEPS = 3

cdef double SAFETY_FACTOR = 0.9
cdef double MAX_STEP_FACTOR = 8
cdef double MIN_STEP_FACTOR = 0.1


@cython.final
cdef class StepSizeController:
    def __init__(self, int size, double relative_tolerance):
        self.cost_ratio = 2.5 + size / 10.0
        # The error test keeps explicit steps below this threshold until the fastest mode has decayed.
        self.stiffness_threshold = 12 * relative_tolerance ** 0.125

    cdef void reset_state(self) noexcept nogil:
        self.step_size = self.post_dose_step_size = 0
        self.is_stiff = False
        self.step_count = 0
        self.min_explicit_steps = INITIAL_MIN_EXPLICIT_STEPS

    cdef void restart_after_dose(self) noexcept nogil:
        """Select the explicit method and `post_dose_step_size`: each dose excites the fast modes similarly.
        """
        self.step_size = self.post_dose_step_size
        self.is_restarting = True
        self.is_stiff = False
        self.growth_limit = MAX_STEP_FACTOR

    cdef void adjust_step_size(self, double attempted_size, double error) noexcept nogil:
        """`error` is relative to the tolerance, and infinite for a failed step."""
        cdef double root = sqrt(sqrt(error))
        cdef double factor = SAFETY_FACTOR / (root if self.is_stiff else sqrt(root))
        self.step_count += 1
        if not error <= 1:
            self.step_size = attempted_size * (factor if factor > MIN_STEP_FACTOR else MIN_STEP_FACTOR)
            self.growth_limit = 1
            return
        if factor < self.growth_limit:
            self.step_size = attempted_size * factor
        else:
            # A step truncated at the end of the interval is no reason to reduce `step_size`.
            self.step_size = max(self.step_size, attempted_size * self.growth_limit)
        self.growth_limit = MAX_STEP_FACTOR
        if self.is_restarting:
            self.post_dose_step_size = self.step_size
            self.is_restarting = False

    cdef void halve_step(self, double attempted_size) noexcept nogil:
        self.step_size = 0.5 * attempted_size
        self.growth_limit = 1

    cdef bint should_test_stiffness(self, double remaining_time) noexcept nogil:
        return (
            not self.is_stiff and self.step_count >= self.min_explicit_steps
            and remaining_time > self.cost_ratio * self.step_size
        )

    cdef void select_implicit_if_stiff(self, double fastest_rate) noexcept nogil:
        self.step_count = 0
        self.explicit_stiffness = self.step_size * fastest_rate
        if self.explicit_stiffness > self.stiffness_threshold:
            self.is_stiff = True
            self.step_size *= 1.5 * self.cost_ratio

    cdef void select_explicit_if_cheaper(self, double fastest_rate, double interval_length) noexcept nogil:
        cdef double explicit_step_size = self.explicit_stiffness / fastest_rate
        if min(self.step_size, interval_length) < 0.8 * self.cost_ratio * explicit_step_size:
            self.min_explicit_steps = (
                INITIAL_MIN_EXPLICIT_STEPS if self.step_count > MAX_ABANDONED_STEPS
                else min(2 * self.min_explicit_steps, MIN_EXPLICIT_STEPS_LIMIT)
            )
            self.is_stiff = False
            self.step_count = 0
            self.step_size = min(self.step_size, explicit_step_size)
