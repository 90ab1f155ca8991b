cimport cython

from nmpy.engine.core.kernel cimport KernelFrame, Switch, SwitchTable
from nmpy.engine.solvers.ode.right_hand_side cimport RightHandSide
from nmpy.engine.solvers.ode.switch_bounds cimport StepSamples


cdef enum StepOutcome:
    NO_SWITCH      # every mode holds during the whole step
    SWITCH_INSIDE  # a mode ends within the step, and each argument that may leave its range is monotonic
    UNRESOLVED     # the bounds are inconclusive; a smaller step is required


# Keeps the modes of the switches of $DES locked between their events, finds those events, and applies the
# jump that each causes in the derivatives. Methods that return int return a Status.
@cython.final
cdef class SwitchLocator:
    cdef RightHandSide rhs
    cdef SwitchTable table
    cdef size_t capacity            # of `table.switches`
    cdef int argument_index           # KernelLayout.switch_argument_index
    cdef int scalar_count, dual_count
    # The frame's scalars and duals at the start of the interval, and after the last accepted step.
    cdef double* interval_variables
    cdef double* step_variables
    cdef double* rates              # vectors: at the point last evaluated
    cdef double* rates_before
    cdef double* shifted_state
    cdef double* time_shift         # duals: the derivatives of a switch's time
    cdef double* other_time_shift
    cdef double resolution          # of a switch's position
    # a switch at the very start of the interval has not been applied yet
    cdef bint has_pending_start_switch

    cdef void enter_interval(self, bint has_pending_start_switch) noexcept nogil
    cdef void start_attempt(self, double* state) noexcept nogil
    cdef void copy_variables(self, double* buffer, bint to_frame) noexcept nogil
    cdef int commit_state(self, double position, double* state, double* rates) noexcept nogil
    cdef int enclose_arguments(self, bint is_locking) noexcept nogil
    cdef int evaluate_arguments(
        self, double position, double* state, const double* previous_state
    ) noexcept nogil
    cdef int lock_modes(self, double position, const double* state, const double* rates) noexcept nogil
    cdef void set_point(self, double position, const double* state, const double* rates) noexcept nogil
    cdef int classify_step(
        self, const StepSamples* step, bint may_reject, StepOutcome* outcome
    ) noexcept nogil
    cdef bint has_crossed_switch(self) noexcept nogil
    cdef bint has_crossed_at_start(self) noexcept nogil
    cdef double estimate_switch_offset(self) noexcept nogil
    cdef int apply_switches(self, double position, double* state) noexcept nogil
    cdef int unlock_modes(self, double position, double* state) noexcept nogil
    cdef int compute_time_shift(
        self, size_t index, double position, double* state, double* shift
    ) noexcept nogil
    cdef int evaluate_after_switch(self, double position, const double* state) noexcept nogil
