"""Bolus doses and infusions, including lagged and additional doses."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcmp, memset

from nmpy.engine.core.kernel cimport INVALID_DOSE, OK, OUT_OF_MEMORY
from nmpy.engine.core.model_data cimport ABSENT, CompartmentParameters, EventRecord, get_dual
from nmpy.engine.core.time_tolerance cimport compute_time_tolerance
from nmpy.engine.events.schedule cimport PendingEvent
from nmpy.engine.math.duals cimport add_scaled_dual, copy_dual, divide_duals, multiply_duals, set_constant

# Values of the RATE item.
cdef enum:
    MODELLED_RATE = -1
    MODELLED_DURATION = -2


cdef int update_modelled_rates(DoseProcessor dosing) noexcept nogil:
    """Reschedule the remainder of each infusion with RATE=-1 at the latest rate from $PK."""
    cdef int tangent_count = dosing.frame.tangent_count, index
    cdef const PendingEvent* event
    cdef const double* rate
    cdef double* end_time
    for index in range(dosing.schedule.suspended_count, dosing.schedule.count):
        event = dosing.schedule.events + index
        if event.is_dose or dosing.model_data.records[event.record].rate != MODELLED_RATE:
            continue
        rate = get_dual(dosing.frame, dosing.model_data.compartments[event.compartment].rate_index)
        end_time = dosing.schedule.get_event_time(index)
        if (
            end_time[0] <= dosing.compartments.current_time[0] + compute_time_tolerance(end_time[0])
            or memcmp(rate, dosing.schedule.get_infusion_rate(index), (tangent_count + 1) * sizeof(double))
            == 0
        ):
            continue
        if not 0 < rate[0] < INFINITY:
            return INVALID_DOSE
        add_scaled_dual(end_time, -1, dosing.compartments.current_time, tangent_count)
        multiply_duals(end_time, end_time, dosing.schedule.get_infusion_rate(index), tangent_count)
        divide_duals(end_time, end_time, rate, tangent_count)
        add_scaled_dual(end_time, 1, dosing.compartments.current_time, tangent_count)
        copy_dual(dosing.schedule.get_infusion_rate(index), rate, tangent_count)
        dosing.sum_infusion_rates()
    return OK


@cython.final
cdef class DoseProcessor:
    """Applies doses to `compartments`, and holds the schedule of pending doses and infusion ends."""

    def __init__(self, ModelData model_data, CompartmentState compartments):
        cdef int stride = model_data.max_stride
        self.arena = Arena()
        self.model_data = model_data
        self.frame = compartments.frame
        self.compartments = compartments
        self.schedule = EventSchedule(stride)
        self.amount = self.arena.allocate_doubles(stride)
        self.rate = self.arena.allocate_doubles(stride)
        self.duration = self.arena.allocate_doubles(stride)

    cdef void cancel_pending_events(self) noexcept nogil:
        self.schedule.count = self.schedule.suspended_count
        self.compartments.is_infusing = False

    cdef int disable_compartment(self, int compartment) noexcept nogil:
        """Turn `compartment` off, and cancel its infusions and pending doses (Guide VI, V.K)."""
        cdef int index
        for index in range(self.schedule.count - 1, -1, -1):
            if self.schedule.events[index].compartment == compartment:
                self.schedule.remove_event(index)
        self.sum_infusion_rates()
        return self.compartments.set_compartment_status(compartment, False)

    cdef const double* get_lag_time(self, int record) noexcept nogil:
        """Return the dual of the dose's lag time, or NULL if it is undefined or zero."""
        cdef int lag_index = self.model_data.compartments[
            self.model_data.records[record].compartment - 1
        ].lag_index
        return (
            NULL
            if lag_index == ABSENT or get_dual(self.frame, lag_index)[0] == 0
            else get_dual(self.frame, lag_index)
        )

    cdef int schedule_doses(self, int record, int dose_number) noexcept nogil:
        """Apply or schedule the doses of `record` from `dose_number` on, all with the current lag time.

        Return INVALID_DOSE if the lag time is negative or not finite.
        """
        cdef const EventRecord* dose = self.model_data.records + record
        cdef const double* lag = self.get_lag_time(record)
        cdef int status = OK, index
        if lag != NULL and not 0 < lag[0] < INFINITY:
            return INVALID_DOSE
        if lag == NULL and dose_number == 0:
            status = self.apply_dose(record)
            dose_number = 1
        if status or dose_number > dose.additional_dose_count:
            return status
        index = self.schedule.add_event(
            PendingEvent(True, dose.compartment - 1, record, dose_number, 0 if lag == NULL else lag[0])
        )
        if index == ABSENT:
            return OUT_OF_MEMORY
        set_constant(
            self.schedule.get_event_time(index),
            dose.time + dose_number * dose.interval,
            self.frame.tangent_count,
        )
        if lag != NULL:
            add_scaled_dual(self.schedule.get_event_time(index), 1, lag, self.frame.tangent_count)
        return OK

    cdef int compute_dose(self, int record) noexcept nogil:
        """Set the bioavailable `amount`, `rate` and `duration` (0 for a bolus), or return INVALID_DOSE."""
        cdef const EventRecord* dose = self.model_data.records + record
        cdef const CompartmentParameters* parameters = self.model_data.compartments + dose.compartment - 1
        cdef int tangent_count = self.frame.tangent_count
        set_constant(self.amount, dose.amount, tangent_count)
        if parameters.bioavailability_index != ABSENT:
            multiply_duals(
                self.amount,
                self.amount,
                get_dual(self.frame, parameters.bioavailability_index),
                tangent_count,
            )
        if not 0 <= self.amount[0] < INFINITY:
            return INVALID_DOSE
        if dose.rate == MODELLED_DURATION:
            copy_dual(self.duration, get_dual(self.frame, parameters.duration_index), tangent_count)
            divide_duals(self.rate, self.amount, self.duration, tangent_count)
            return OK if 0 < self.duration[0] < INFINITY else INVALID_DOSE
        if dose.rate == MODELLED_RATE:
            copy_dual(self.rate, get_dual(self.frame, parameters.rate_index), tangent_count)
        else:
            set_constant(self.rate, dose.rate, tangent_count)
        if self.rate[0] == 0 and (dose.rate == 0 or dose.amount == 0):  # a bolus, or no steady-state input
            self.duration[0] = 0
            return OK
        divide_duals(self.duration, self.amount, self.rate, tangent_count)
        return OK if 0 < self.rate[0] < INFINITY else INVALID_DOSE

    cdef int apply_dose(self, int record) noexcept nogil:
        cdef int compartment = self.model_data.records[record].compartment - 1
        cdef int status = self.compute_dose(record) or self.compartments.set_compartment_status(
            compartment, True
        )
        if status:
            return status
        if self.duration[0] > 0:
            return self.start_infusion(record, 0)
        add_scaled_dual(
            self.compartments.amounts + compartment * self.frame.stride,
            1,
            self.amount,
            self.frame.tangent_count,
        )
        return OK

    cdef int start_infusion(self, int record, double elapsed_time) noexcept nogil:
        """Start the infusion from the last `compute_dose`, as if it had begun `elapsed_time` ago."""
        cdef int index = self.schedule.add_event(
            PendingEvent(False, self.model_data.records[record].compartment - 1, record, 0, 0)
        )
        if index == ABSENT:
            return OUT_OF_MEMORY
        cdef double* end_time = self.schedule.get_event_time(index)
        copy_dual(end_time, self.compartments.current_time, self.frame.tangent_count)
        add_scaled_dual(end_time, 1, self.duration, self.frame.tangent_count)
        end_time[0] -= elapsed_time
        copy_dual(self.schedule.get_infusion_rate(index), self.rate, self.frame.tangent_count)
        self.sum_infusion_rates()
        return OK

    cdef void sum_infusion_rates(self) noexcept nogil:
        cdef int index, stride = self.frame.stride
        cdef double* infusion_rates = self.compartments.infusion_rates
        memset(infusion_rates, 0, self.compartments.compartment_count * stride * sizeof(double))
        self.compartments.is_infusing = False
        for index in range(self.schedule.suspended_count, self.schedule.count):
            if not self.schedule.events[index].is_dose:
                add_scaled_dual(
                    infusion_rates + self.schedule.events[index].compartment * stride,
                    1,
                    self.schedule.get_infusion_rate(index),
                    self.frame.tangent_count,
                )
                self.compartments.is_infusing = True

    cdef int process_events_before(self, double sort_key_limit) noexcept nogil:
        """Process, in order, the pending events whose sort key is less than `sort_key_limit`."""
        cdef int index, status = update_modelled_rates(self) if self.compartments.is_infusing else OK
        while not status and self.schedule.count > self.schedule.suspended_count:
            index = self.schedule.find_earliest_event(False)
            if not self.schedule.get_sort_key(index) < sort_key_limit:
                break
            status = self.process_event(index)
        return status

    cdef int process_event(self, int index) noexcept nogil:
        cdef PendingEvent event = self.schedule.events[index]
        cdef const EventRecord* dose = self.model_data.records + event.record
        cdef double* event_time = self.schedule.get_event_time(index)
        cdef int status = self.compartments.advance_to_time(
            event_time[0]
        ) or self.compartments.apply_pre_event_jump(event_time)
        if status:
            return status
        if event.is_dose and event.dose_number < dose.additional_dose_count:
            self.schedule.events[index].dose_number = event.dose_number + 1
            event_time[0] = dose.time + (event.dose_number + 1) * dose.interval + event.lag
        else:
            self.schedule.remove_event(index)
        if event.is_dose:
            return self.apply_dose(event.record)
        self.sum_infusion_rates()
        return OK
