# One thread's dose processing. `record` is the index of a dose record, and `compartment` is 0-based. The
# arena owns the arrays; `frame` is borrowed. Methods of type int return a Status.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport OK, KernelFrame
from nmpy.engine.core.model_data cimport ModelData
from nmpy.engine.events.compartments cimport CompartmentState
from nmpy.engine.events.schedule cimport EventSchedule


@cython.final
cdef class DoseProcessor:
    cdef Arena arena
    cdef ModelData model_data
    cdef KernelFrame* frame
    cdef CompartmentState compartments
    cdef EventSchedule schedule
    # Duals set by `compute_dose`.
    cdef double* amount
    cdef double* rate
    cdef double* duration

    cdef void cancel_pending_events(self) noexcept nogil
    cdef int disable_compartment(self, int compartment) noexcept nogil
    cdef int schedule_doses(self, int record, int dose_number) noexcept nogil
    cdef const double* get_lag_time(self, int record) noexcept nogil
    cdef int compute_dose(self, int record) noexcept nogil
    cdef int apply_dose(self, int record) noexcept nogil
    cdef int start_infusion(self, int record, double elapsed_time) noexcept nogil
    cdef void sum_infusion_rates(self) noexcept nogil
    cdef int process_events_before(self, double sort_key_limit) noexcept nogil
    cdef int process_event(self, int index) noexcept nogil

    cdef inline int advance_to_time(self, double end) noexcept nogil:
        """Process the pending events that precede a record at time `end`, then advance to `end`."""
        cdef int status = (
            self.process_events_before(end) if self.schedule.count > self.schedule.suspended_count else OK
        )
        return status or self.compartments.advance_to_time(end)
