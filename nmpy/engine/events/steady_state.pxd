# One thread's steady-state solver; `apply_steady_state` is the entry point. The arena owns the arrays;
# `frame` is borrowed. Times have the unit of the TIME item. Methods of type int return a Status.

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport KernelFrame
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.events.compartments cimport CompartmentState
from nmpy.engine.events.dosing cimport DoseProcessor
from nmpy.engine.solvers.solver cimport SolverOptions


cdef class SteadyStateSolver:
    cdef Arena arena
    cdef ModelData model_data
    cdef KernelFrame* frame
    cdef CompartmentState compartments
    cdef DoseProcessor dosing
    cdef int compartment_count
    cdef int record                 # the dose record, or ABSENT for a steady state without a dose
    cdef double start_time, period
    cdef int first_interval_key
    cdef SolverOptions pass_options  # those of the enclosing pass, in force outside `run_cycle`
    cdef double* trough             # duals: the amounts at the start of a cycle
    cdef double* newton_step        # duals
    cdef double* previous_amounts   # duals: the amounts on which the steady state is superposed
    cdef double* phase              # dual: the time from the last lagged dose to the record
    cdef double* cycle_end_amounts  # the values one cycle after `trough`
    cdef double* newton_matrix
    cdef int* pivots
    cdef double* cached_troughs     # the trough values of this subject's last pass, in order
    cdef int cached_trough_count, solved_count

    cdef int apply_steady_state(self, int record, int kind) noexcept nogil
    cdef int start_final_cycle(self) noexcept nogil
    cdef int find_trough(self) noexcept nogil
    cdef int run_newton_iterations(
        self, SolverOptions options, double tolerance, bint has_matrix
    ) noexcept nogil
    cdef double apply_newton_step(self, int tangent_count) noexcept nogil
    cdef double compute_max_tangent_change(self, int tangent_count) noexcept nogil
    cdef int factorise_newton_matrix(self, SolverOptions options) noexcept nogil
    cdef int run_cycle(self, SolverOptions options) noexcept nogil
    cdef int begin_cycle(self) noexcept nogil
