# One thread's PREDPP event logic, applied to the invoker's current record. Call `begin_pass` once, then
# `advance_to_record`, `apply_record`, optionally `compute_prediction`, and `finish_record` for each record.
# The arena owns the arrays; `frame` is borrowed. Methods of type int return a Status, except
# `find_next_model_time`.

cimport cython

from nmpy.engine.core.arena cimport Arena
from nmpy.engine.core.kernel cimport OK, KernelFrame
from nmpy.engine.core.model_data cimport DualRange, ModelData
from nmpy.engine.events.compartments cimport CompartmentState
from nmpy.engine.events.dosing cimport DoseProcessor
from nmpy.engine.events.kernel_invoker cimport KernelInvoker
from nmpy.engine.events.steady_state cimport SteadyStateSolver


@cython.final
cdef class EventProcessor:
    cdef Arena arena
    cdef ModelData model_data
    cdef KernelInvoker invoker
    cdef KernelFrame* frame
    cdef CompartmentState compartments
    cdef DoseProcessor dosing
    cdef SteadyStateSolver steady_state
    cdef bint has_interior_calls  # $PK also runs between records
    cdef double* amount_cache     # per record of the subject: the amounts from the last storing pass
    cdef double* dose_time_data   # the data items passed to $PK at a dose time
    cdef int* is_dose_item        # per item: whether `dose_time_data` takes it from the dose record
    cdef double* zero_items       # DOSREC at an event time
    cdef double* stop_time        # dual: the model time to which the system is being advanced
    cdef double* passed_times     # per MTIME: its value when it was last processed

    cdef void begin_pass(self, bint is_replaying) noexcept nogil
    cdef int advance_to_record(self, bint is_first) noexcept nogil
    cdef int apply_record(self) noexcept nogil
    cdef int restore_cached_amounts(self, bint is_first) noexcept nogil
    cdef int compute_prediction(self) noexcept nogil

    cdef bint should_call_pk(self) noexcept nogil
    cdef int reset_system(self) noexcept nogil
    cdef int update_parameters(self, bint calls_pk) noexcept nogil
    cdef void add_amounts(self, DualRange source) noexcept nogil
    cdef int run_interior_calls(self, double end) noexcept nogil
    cdef int process_interior_times(self, double end) noexcept nogil
    cdef int find_next_model_time(self, double end) noexcept nogil
    cdef double get_model_time(self, int index) noexcept nogil
    cdef int process_model_time(self, int index) noexcept nogil
    cdef int process_dose_time(self, int index) noexcept nogil
    cdef void update_mpast(self) noexcept nogil

    cdef inline double* get_cached_amounts(self) noexcept nogil:
        cdef size_t record_offset = self.invoker.record - self.model_data.subject_starts[self.invoker.subject]
        return (
            self.amount_cache + record_offset * (self.compartments.compartment_count + 1) * self.frame.stride
        )

    cdef inline int finish_record(self) noexcept nogil:
        cdef int compartment = self.model_data.records[self.invoker.record].compartment
        return self.dosing.disable_compartment(-compartment - 1) if compartment < 0 else OK
