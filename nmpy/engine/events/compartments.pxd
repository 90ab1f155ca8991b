# One thread's compartment amounts and solver. The arena owns the arrays; `frame` is borrowed from the
# KernelInvoker. Compartment indices are 0-based, and index `compartment_count` is the output compartment.
# Times have the unit of the TIME item. Methods of type int return a Status.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport CANCELLED, OK, KernelFrame, is_cancelled
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.solvers.solver cimport Solver


@cython.final
cdef class CompartmentState:
    cdef Arena arena
    cdef ModelData model_data
    cdef KernelFrame* frame
    cdef Solver solver
    cdef void* interval_plan              # a borrowed IntervalPlan that replaces `solver`, or NULL
    cdef int compartment_count
    cdef double* amounts                  # `compartment_count` + 1 duals
    cdef double* infusion_rates           # `compartment_count` duals; valid if `is_infusing`
    cdef bint is_infusing
    cdef bint is_output_on                # the status of the output compartment
    # A dual. While `has_pending_jump` is set it has nonzero tangents, and `amounts` are those at this
    # ETA-dependent time.
    cdef double* current_time
    cdef bint has_pending_jump
    cdef double switches_processed_until  # the switches of $DES up to this time have been applied
    cdef int interval_key                 # the solver's key for the next interval
    cdef double* amount_rates
    cdef double* mass_balance             # dual

    cdef void reset_state(self, double time) noexcept nogil
    cdef void set_time(self, double time) noexcept nogil
    cdef void zero_amounts(self) noexcept nogil
    cdef void zero_amount(self, int compartment) noexcept nogil
    cdef int update_system(self) noexcept nogil
    cdef int set_compartment_status(self, int compartment, bint is_on) noexcept nogil
    cdef int advance_through_switches(self, double end) noexcept nogil
    cdef int apply_pre_event_jump(self, const double* time) noexcept nogil
    cdef int apply_post_event_jump(self) noexcept nogil
    cdef int integrate_interval(self, double end) noexcept nogil
    cdef void accumulate_output(self, double duration) noexcept nogil
    cdef void add_total_amount(self, double sign) noexcept nogil
    cdef int apply_tangent_jump(self, int side) noexcept nogil

    cdef inline int advance_to_time(self, double end) noexcept nogil:
        """Advance to `end`, processing the switches of $DES but no other event."""
        if self.model_data.switch_time_count:
            return self.advance_through_switches(end)
        if is_cancelled(self.frame):
            return CANCELLED
        return (
            self.integrate_interval(end) if self.has_pending_jump or not end <= self.current_time[0] else OK
        )
