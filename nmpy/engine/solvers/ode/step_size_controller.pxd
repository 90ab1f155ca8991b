cimport cython


# Step sizes are in the model's time unit, and `fastest_rate` in its reciprocal. No method can fail.
@cython.final
cdef class StepSizeController:
    cdef double step_size        # of the next step, or 0 before the first
    cdef bint is_stiff           # the next step uses the implicit method
    cdef double growth_limit
    cdef double post_dose_step_size       # proposed by the first accepted step after the last dose
    cdef bint is_restarting
    cdef double cost_ratio    # of a stiff step to an explicit one
    cdef double stiffness_threshold  # step_size × fastest_rate above which the system is treated as stiff
    cdef double explicit_stiffness  # step_size × fastest_rate at the last stiffness test
    cdef int step_count            # since the method was last chosen
    cdef int min_explicit_steps

    cdef void reset_state(self) noexcept nogil
    cdef void restart_after_dose(self) noexcept nogil
    cdef void adjust_step_size(self, double attempted_size, double error) noexcept nogil
    cdef void halve_step(self, double attempted_size) noexcept nogil
    cdef bint should_test_stiffness(self, double remaining_time) noexcept nogil
    cdef void select_implicit_if_stiff(self, double fastest_rate) noexcept nogil
    cdef void select_explicit_if_cheaper(self, double fastest_rate, double interval_length) noexcept nogil

    cdef inline double get_max_step_size(self) noexcept nogil:
        """Allow 5% more than `step_size`, which may save a step."""
        return 1.05 * self.step_size
