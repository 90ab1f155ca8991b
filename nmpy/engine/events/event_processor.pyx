"""Advances a subject's compartments from one event record to the next, as PREDPP does.

An interval is integrated with the parameters of the record at its end.
"""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy, memset

from nmpy.engine.core.kernel cimport INVALID_SCALE, LOOP_LIMIT_EXCEEDED, OK
from nmpy.engine.core.model_data cimport (
    ABSENT, DOSE_EVENT, OTHER_EVENT, RESET_AND_DOSE_EVENT, RESET_EVENT, EventRecord, get_dual
)
from nmpy.engine.core.time_tolerance cimport compute_time_tolerance
from nmpy.engine.math.duals cimport add_scaled_dual, copy_dual, divide_duals, set_constant
from nmpy.engine.solvers.solver cimport SolverOptions

DOSE_RECORD_ITEMS = {"DV", "MDV", "EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT", "PCMT", "CALL", "L2"}

# Values of CALLFL in $PK.
cdef enum:
    CALLFL_DOSE_TIMES = -2
    CALLFL_NEW_TIMES = 0

cdef enum:
    CALL_PK = 2                    # a bit of the CALL item
    MAX_INTERIOR_CALLS = 10000000  # between two records


cdef inline double compute_exclusive_limit(double time) noexcept nogil:
    """Return a limit for `EventSchedule.get_sort_key` that excludes the doses at `time` itself."""
    return time - 2 * compute_time_tolerance(time)


@cython.final
cdef class EventProcessor:
    """Calls $PK, and applies the resets, doses, steady states and model times of each record."""

    def __init__(self, ModelData model_data, KernelInvoker invoker):
        self.arena = Arena()
        self.model_data = model_data
        self.invoker = invoker
        self.frame = &invoker.frame
        self.compartments = CompartmentState(model_data)
        self.compartments.frame = self.frame
        self.frame.amounts = self.compartments.amounts
        self.compartments.solver.attach_kernel(self.frame, model_data.kernel)
        self.dosing = DoseProcessor(model_data, self.compartments)
        self.steady_state = SteadyStateSolver(model_data, self.dosing)
        self.has_interior_calls = model_data.model_times.count > 0 or model_data.pk_calls == CALLFL_DOSE_TIMES
        self.amount_cache = self.arena.allocate_doubles(
            <size_t>model_data.max_record_count
            * (model_data.compartment_count + 1)
            * model_data.max_stride
        )
        self.dose_time_data = self.arena.allocate_doubles(model_data.column_count)
        self.is_dose_item = self.arena.copy_integers(
            [label in DOSE_RECORD_ITEMS for label in model_data.layout.columns]
        )
        self.zero_items = self.arena.allocate_doubles(model_data.column_count)
        self.frame.dose_data = self.zero_items
        self.stop_time = self.arena.allocate_doubles(model_data.max_stride)
        self.passed_times = self.arena.allocate_doubles(model_data.model_times.count)
        # The engine clears A_U before each call, so no assignment to it may be skipped.
        invoker.always_recompute = model_data.update_flag_index != ABSENT

    cdef void begin_pass(self, bint is_replaying) noexcept nogil:
        self.compartments.solver.set_options(SolverOptions(self.frame.tangent_count, is_replaying, False))
        self.compartments.solver.begin_pass()
        self.compartments.interval_key = 0
        self.steady_state.solved_count = 0

    cdef int advance_to_record(self, bint is_first) noexcept nogil:
        """Call $PK for the invoker's current record, and advance to its time."""
        cdef const EventRecord* record = self.model_data.records + self.invoker.record
        if is_first or record.evid >= RESET_EVENT:
            return self.reset_system()
        if self.has_interior_calls:
            return self.run_interior_calls(record.time) or self.dosing.advance_to_time(record.time)
        return self.update_parameters(self.should_call_pk()) or self.dosing.advance_to_time(record.time)

    cdef int apply_record(self) noexcept nogil:
        """Apply the current record's dose or steady state, or turn its compartment on."""
        cdef const EventRecord* record = self.model_data.records + self.invoker.record
        if record.evid == DOSE_EVENT or record.evid == RESET_AND_DOSE_EVENT:
            if record.steady_state:
                return self.steady_state.apply_steady_state(self.invoker.record, record.steady_state)
            return self.dosing.schedule_doses(self.invoker.record, 0)
        if record.evid >= OTHER_EVENT and record.compartment > 0:
            return self.compartments.set_compartment_status(record.compartment - 1, True)
        return OK

    cdef int restore_cached_amounts(self, bint is_first) noexcept nogil:
        """Replace `advance_to_record` and `apply_record` when `amount_cache` is known to be valid."""
        cdef int status = OK
        self.frame.a_0flg = is_first or self.model_data.records[self.invoker.record].evid >= RESET_EVENT
        if self.frame.a_0flg:
            self.compartments.zero_amounts()
            self.compartments.set_time(self.model_data.records[self.invoker.record].time)
            self.invoker.pk_input_version = ABSENT
        if self.frame.a_0flg or self.should_call_pk():
            copy_dual(self.frame.time, self.compartments.current_time, self.frame.tangent_count)
            status = self.invoker.call_pk()
        self.frame.a_0flg = 0
        self.compartments.current_time[0] = self.model_data.records[self.invoker.record].time
        memcpy(
            self.compartments.amounts,
            self.get_cached_amounts(),
            (self.compartments.compartment_count + 1) * self.frame.stride * sizeof(double),
        )
        return status

    cdef int compute_prediction(self) noexcept nogil:
        """Set F, and the $DES variables if required. Return INVALID_SCALE for an observation with scale 0."""
        cdef const EventRecord* record = self.model_data.records + self.invoker.record
        cdef KernelFrame* frame = self.frame
        cdef const double* amount = (
            self.compartments.amounts + (record.prediction_compartment - 1) * frame.stride
        )
        cdef int scale_index = self.model_data.compartments[record.prediction_compartment - 1].scale_index
        if scale_index == ABSENT:
            copy_dual(frame.prediction, amount, frame.tangent_count)
        elif get_dual(frame, scale_index)[0] != 0:
            divide_duals(frame.prediction, amount, get_dual(frame, scale_index), frame.tangent_count)
        elif record.is_observed:
            return INVALID_SCALE
        else:
            set_constant(frame.prediction, 0, frame.tangent_count)
        set_constant(frame.time, record.time, frame.tangent_count)
        if self.model_data.kernel.des != NULL and (self.model_data.des_is_read or frame.is_reporting):
            return self.model_data.kernel.des(frame)
        return OK

    cdef bint should_call_pk(self) noexcept nogil:
        cdef const EventRecord* record = self.model_data.records + self.invoker.record
        if self.model_data.pk_calls < CALLFL_NEW_TIMES or record.call & CALL_PK:
            return True
        return self.model_data.pk_calls == CALLFL_NEW_TIMES and record.time != (record - 1).time

    cdef int reset_system(self) noexcept nogil:
        cdef int index, status, i_ss_index = self.model_data.initial_steady_state_index
        self.dosing.schedule.suspended_count = 0
        self.dosing.cancel_pending_events()
        self.compartments.reset_state(self.model_data.records[self.invoker.record].time)
        for index in range(self.model_data.model_times.count):
            self.frame.mpast[index] = self.frame.mnext[index] = 0
            self.passed_times[index] = NAN
        self.frame.mnow = 0
        self.invoker.pk_input_version = ABSENT
        self.frame.a_0flg = 1
        status = self.update_parameters(True)
        self.frame.a_0flg = 0
        if status:
            return status
        self.add_amounts(self.model_data.initial_amounts)
        if i_ss_index != ABSENT and get_dual(self.frame, i_ss_index)[0]:
            return self.steady_state.apply_steady_state(ABSENT, <int>get_dual(self.frame, i_ss_index)[0])
        return OK

    cdef int update_parameters(self, bint calls_pk) noexcept nogil:
        cdef KernelFrame* frame = self.frame
        cdef int flag_index = self.model_data.update_flag_index, status
        cdef DualRange updated_amounts = self.model_data.updated_amounts
        if calls_pk:
            if flag_index != ABSENT:
                get_dual(frame, flag_index)[0] = 0
                memset(
                    get_dual(frame, updated_amounts.first_index),
                    0,
                    updated_amounts.count * frame.stride * sizeof(double),
                )
            copy_dual(frame.time, self.compartments.current_time, frame.tangent_count)
            status = self.invoker.call_pk()
            if status:
                return status
            if flag_index != ABSENT and get_dual(frame, flag_index)[0] == 1:
                self.compartments.zero_amounts()
                self.add_amounts(updated_amounts)
            # An MTIME that is redefined in a call at a model time takes effect after the advance.
            if self.model_data.model_times.count and not frame.mnow:
                self.update_mpast()
        else:
            # $DES reads the items of this record even if $PK is not called.
            frame.inputs_changed = (
                self.model_data.records[self.invoker.record].input_version != self.invoker.pk_input_version
            )
        return (
            self.compartments.update_system() if frame.inputs_changed or self.model_data.system_varies else OK
        )

    cdef void add_amounts(self, DualRange source) noexcept nogil:
        cdef int compartment
        for compartment in range(min(source.count, self.compartments.compartment_count + 1)):
            add_scaled_dual(
                self.compartments.amounts + compartment * self.frame.stride,
                1,
                get_dual(self.frame, source.first_index + compartment),
                self.frame.tangent_count,
            )

    cdef int run_interior_calls(self, double end) noexcept nogil:
        """Make the $PK calls up to `end`, then the record's own.

        Repeat if the latter moves an MTIME before `end`.
        """
        cdef int status
        for _ in range(MAX_INTERIOR_CALLS):
            status = self.process_interior_times(end) or self.update_parameters(self.should_call_pk())
            if status or not self.get_model_time(self.find_next_model_time(end)) < end:
                return status
        return LOOP_LIMIT_EXCEEDED

    cdef int process_interior_times(self, double end) noexcept nogil:
        """Call $PK at each model time, and with CALLFL=-2 each dose time, up to and including `end`.

        At equal times the order is model time, dose, record (Guide VI, Appendix III.C).
        """
        cdef int status = OK, model_time, dose
        cdef double sort_key_limit
        self.frame.newind = 2
        for _ in range(MAX_INTERIOR_CALLS):
            model_time = self.find_next_model_time(end)
            sort_key_limit = (
                end if model_time == ABSENT else compute_exclusive_limit(self.get_model_time(model_time))
            )
            dose = (
                self.dosing.schedule.find_earliest_event(True)
                if self.model_data.pk_calls == CALLFL_DOSE_TIMES
                else ABSENT
            )
            if dose != ABSENT and self.dosing.schedule.get_sort_key(dose) < sort_key_limit:
                status = self.process_dose_time(dose)
            elif model_time != ABSENT:
                status = self.process_model_time(model_time)
            else:
                return OK
            if status:
                return status
        return LOOP_LIMIT_EXCEEDED

    cdef int process_dose_time(self, int index) noexcept nogil:
        cdef KernelFrame* frame = self.frame
        cdef double* record_data = frame.data
        cdef size_t record = self.dosing.schedule.events[index].record
        cdef int column
        copy_dual(frame.dose_time, self.dosing.schedule.get_event_time(index), frame.tangent_count)
        frame.dose_data = self.model_data.data + record * self.model_data.column_count
        for column in range(self.model_data.column_count):
            self.dose_time_data[column] = (
                frame.dose_data[column] if self.is_dose_item[column] else record_data[column]
            )
        frame.data = self.dose_time_data
        cdef int status = self.update_parameters(True)
        status = status or self.dosing.process_events_before(self.dosing.schedule.get_sort_key(index))
        status = status or self.dosing.process_event(self.dosing.schedule.find_earliest_event(True))
        set_constant(frame.dose_time, 0, frame.tangent_count)
        frame.data = record_data
        frame.dose_data = self.zero_items
        return status

    cdef int find_next_model_time(self, double end) noexcept nogil:
        """Return the index of the earliest MTIME that is not past and not after `end`, or ABSENT."""
        cdef int index, earliest_index = ABSENT
        cdef double time
        for index in range(self.model_data.model_times.count):
            time = self.get_model_time(index)
            if not self.frame.mpast[index] and time <= end and time < self.get_model_time(earliest_index):
                earliest_index = index
        return earliest_index

    cdef double get_model_time(self, int index) noexcept nogil:
        return (
            INFINITY
            if index == ABSENT
            else get_dual(self.frame, self.model_data.model_times.first_index + index)[0]
        )

    cdef int process_model_time(self, int index) noexcept nogil:
        """Call $PK, which may redefine MTIME `index`, and advance to its previous value."""
        cdef KernelFrame* frame = self.frame
        cdef double* time = self.stop_time
        copy_dual(time, get_dual(frame, self.model_data.model_times.first_index + index), frame.tangent_count)
        frame.mnow = index + 1
        frame.mnext[index] = 1
        cdef int status = (
            self.update_parameters(True)
            or self.dosing.process_events_before(compute_exclusive_limit(time[0]))
            or self.compartments.advance_to_time(time[0])
            or self.compartments.apply_pre_event_jump(time)
        )
        frame.mnow = frame.mnext[index] = 0
        self.passed_times[index] = time[0]
        self.update_mpast()
        return status

    cdef void update_mpast(self) noexcept nogil:
        """Set MPAST for each MTIME that is already processed, not positive, or before the current time."""
        cdef int index
        cdef double time, current_time = self.compartments.current_time[0]
        for index in range(self.model_data.model_times.count):
            time = self.get_model_time(index)
            self.frame.mpast[index] = (
                time == self.passed_times[index]
                or time <= 0
                or time < current_time - compute_time_tolerance(current_time)
            )
