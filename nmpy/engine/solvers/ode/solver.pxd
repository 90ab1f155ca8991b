from nmpy.engine.solvers.ode.dop853 cimport DormandPrince
from nmpy.engine.solvers.ode.radau cimport Radau
from nmpy.engine.solvers.ode.right_hand_side cimport RightHandSide
from nmpy.engine.solvers.ode.step_history cimport RecordedStep, StepHistory
from nmpy.engine.solvers.ode.step_size_controller cimport StepSizeController
from nmpy.engine.solvers.solver cimport Solver


# `state` and `trial` are arena-owned vectors of RightHandSide, and a position is a fraction of the interval.
# Methods of type int return a Status.
cdef class OdeSolver(Solver):
    cdef RightHandSide rhs
    cdef DormandPrince explicit
    cdef Radau radau
    cdef StepSizeController controller
    cdef StepHistory history
    cdef double* state
    cdef double* trial
    cdef double* last_inflow   # without derivatives
    cdef double position       # of `state`
    cdef double fastest_rate   # at `state`, or 0 until `update_jacobian`
    cdef double error          # of `trial`

    cdef void enter_interval(self, const double* inflow, double start, double end) noexcept nogil
    cdef bint has_dose_change(self, const double* amounts, const double* inflow) noexcept nogil
    cdef void reset_state(self, const double* amounts) noexcept nogil
    cdef double update_jacobian(self) noexcept nogil
    cdef int evaluate_start(self) noexcept nogil
    cdef void accept_step(self, double end, bint is_stiff) noexcept nogil
    cdef bint replay_steps(self, const double* amounts, const RecordedStep* step) noexcept nogil
    cdef bint repeat_step(self, const RecordedStep* step, double end) noexcept nogil
    cdef int record_steps(self, const double* amounts, int key) noexcept nogil
    cdef int integrate_interval(self, const double* amounts) noexcept nogil
    cdef bint truncate_step(self, RecordedStep* step, bint may_reject) noexcept nogil
    cdef int finish_step(self, const RecordedStep* step) noexcept nogil
    cdef double plan_step(self) noexcept nogil
    cdef int try_step(self, double fraction) noexcept nogil
    cdef void set_failure_compartment(self) noexcept nogil
