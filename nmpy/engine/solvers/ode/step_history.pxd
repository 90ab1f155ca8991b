cimport cython

from nmpy.engine.solvers.ode.right_hand_side cimport CompartmentMask


cdef struct RecordedStep:
    double end      # as a fraction of its interval
    int iteration_count  # of the stiff method, or 0 for the explicit one
    CompartmentMask exact_compartments
    bint ends_at_switch


cdef struct RecordedInterval:
    double start
    double length   # 0 until `end_interval`
    size_t first_step


# Owns its arrays. A pointer from `find_steps` is valid until the next `begin_interval` or `add_step`.
@cython.final
cdef class StepHistory:
    cdef RecordedInterval* intervals  # by key
    cdef size_t interval_count, interval_capacity
    cdef RecordedStep* steps
    cdef size_t step_count, step_capacity

    cdef void clear_steps(self) noexcept nogil
    cdef bint begin_interval(self, size_t key) noexcept nogil
    cdef bint add_step(self, RecordedStep step) noexcept nogil
    cdef void end_interval(self, double start, double length) noexcept nogil
    cdef const RecordedStep* find_steps(self, size_t key, double start, double length) noexcept nogil
