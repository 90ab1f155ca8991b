"""The compartment amounts of a subject, and their integration between events.

An event whose time τ depends on the ETAs changes the tangents of the amounts by (f⁻ − f⁺) dτ, where f⁻ and f⁺
are dA/dt before and after it. `apply_pre_event_jump` adds the first term, and `apply_post_event_jump` the
second.
"""

cimport cython

from nmpy.engine.core.kernel cimport CANCELLED, OK, is_cancelled
from nmpy.engine.core.model_data cimport ABSENT, get_dual
from nmpy.engine.core.time_tolerance cimport compute_time_tolerance
from nmpy.engine.math.duals cimport (
    add_scaled_dual, copy_dual, has_nonzero_tangent, multiply_duals, set_constant
)
from nmpy.engine.solvers.batch.interval_plan cimport IntervalPlan

from nmpy.engine.solvers import create_solver


@cython.final
cdef class CompartmentState:
    """The amounts, infusion rates and current time. The owner must set `frame` before use."""

    def __init__(self, ModelData model_data):
        cdef int stride = model_data.max_stride
        kinetics = model_data.kinetics
        self.arena = Arena()
        self.model_data = model_data
        self.compartment_count = model_data.compartment_count
        self.solver = create_solver(
            model_data.layout,
            self.compartment_count,
            stride,
            kinetics.relative_tolerance,
            kinetics.absolute_tolerance,
        )
        self.amounts = self.arena.allocate_doubles((self.compartment_count + 1) * stride)
        self.infusion_rates = self.arena.allocate_doubles(self.compartment_count * stride)
        self.current_time = self.arena.allocate_doubles(stride)
        self.amount_rates = self.arena.allocate_doubles(self.compartment_count + 1)
        self.mass_balance = self.arena.allocate_doubles(stride)

    cdef void reset_state(self, double time) noexcept nogil:
        """Set the state before a subject's first record. `update_system` must be called next."""
        cdef int compartment
        for compartment in range(self.compartment_count):
            self.solver.is_on[compartment] = self.model_data.compartments[compartment].initially_on
        self.is_output_on = self.model_data.compartments[self.compartment_count].initially_on
        self.is_infusing = False
        self.zero_amounts()
        self.set_time(time)

    cdef void set_time(self, double time) noexcept nogil:
        set_constant(self.current_time, time, self.frame.stride - 1)
        self.has_pending_jump = False
        self.switches_processed_until = time + compute_time_tolerance(time)

    cdef void zero_amounts(self) noexcept nogil:
        cdef int compartment
        for compartment in range(self.compartment_count + 1):
            self.zero_amount(compartment)

    cdef void zero_amount(self, int compartment) noexcept nogil:
        set_constant(self.amounts + compartment * self.frame.stride, 0, self.frame.stride - 1)
        if self.interval_plan != NULL:
            (<IntervalPlan>self.interval_plan).mark_emptied(compartment)

    cdef int update_system(self) noexcept nogil:
        """Recompute the system's coefficients from the current variables."""
        cdef int status = OK
        if self.model_data.kernel.prepare != NULL:
            status = self.model_data.kernel.prepare(self.frame)
        return status or self.solver.update_system()

    cdef int set_compartment_status(self, int compartment, bint is_on) noexcept nogil:
        if not is_on:
            self.zero_amount(compartment)
        if compartment == self.compartment_count:
            self.is_output_on = is_on
        elif self.solver.is_on[compartment] != is_on:
            self.solver.is_on[compartment] = is_on
            return self.update_system()
        return OK

    cdef int advance_through_switches(self, double end) noexcept nogil:
        cdef int index, status
        cdef const double* switch_time
        cdef const double* candidate
        while not is_cancelled(self.frame):
            switch_time = NULL
            for index in range(self.model_data.switch_time_count):
                candidate = get_dual(self.frame, self.model_data.switch_time_indices[index])
                if (
                    candidate[0] > self.switches_processed_until
                    and self.current_time[0] - compute_time_tolerance(self.current_time[0])
                    <= candidate[0]
                    < end - compute_time_tolerance(end)
                    and (switch_time == NULL or candidate[0] < switch_time[0])
                ):
                    switch_time = candidate
            if switch_time == NULL:
                return self.integrate_interval(end)
            status = self.integrate_interval(switch_time[0]) or self.apply_pre_event_jump(switch_time)
            if status:
                return status
            self.switches_processed_until = switch_time[0] + compute_time_tolerance(switch_time[0])
        return CANCELLED

    cdef int integrate_interval(self, double end) noexcept nogil:
        cdef int status = self.apply_post_event_jump() if self.has_pending_jump else OK
        cdef double start = self.current_time[0]
        cdef const double* infusion_rates = self.infusion_rates if self.is_infusing else NULL
        if status or end <= start:
            return status
        if self.is_output_on:
            set_constant(self.mass_balance, 0, self.frame.tangent_count)
            self.add_total_amount(1)
        if self.interval_plan == NULL:
            self.solver.has_pending_start_switch = self.switches_processed_until < start
            status = self.solver.advance_interval(self.amounts, infusion_rates, start, end, self.interval_key)
        else:
            status = (<IntervalPlan>self.interval_plan).advance_interval(
                self.frame, self.solver.is_on, infusion_rates, start, end
            )
        self.interval_key += 1
        self.current_time[0] = end
        if self.is_output_on:
            self.accumulate_output(end - start)
        return status

    cdef void accumulate_output(self, double duration) noexcept nogil:
        """Add the output fraction of the amount eliminated during `duration` to the output compartment."""
        cdef int tangent_count = self.frame.tangent_count, stride = self.frame.stride, compartment
        cdef int fraction_index = self.model_data.compartments[self.compartment_count].bioavailability_index
        self.add_total_amount(-1)
        for compartment in range(self.compartment_count if self.is_infusing else 0):
            add_scaled_dual(
                self.mass_balance, duration, self.infusion_rates + compartment * stride, tangent_count
            )
        if fraction_index != ABSENT:
            multiply_duals(
                self.mass_balance, self.mass_balance, get_dual(self.frame, fraction_index), tangent_count
            )
        add_scaled_dual(self.amounts + self.compartment_count * stride, 1, self.mass_balance, tangent_count)

    cdef void add_total_amount(self, double sign) noexcept nogil:
        cdef int compartment
        for compartment in range(self.compartment_count):
            add_scaled_dual(
                self.mass_balance,
                sign,
                self.amounts + compartment * self.frame.stride,
                self.frame.tangent_count,
            )

    cdef int apply_pre_event_jump(self, const double* time) noexcept nogil:
        """Add f⁻ dτ to the tangents, for an event at the dual `time`, whose value is the current time."""
        cdef double current_time = self.current_time[0]
        cdef int status = self.apply_post_event_jump()
        if status or not has_nonzero_tangent(time, self.frame.tangent_count):
            return status
        copy_dual(self.current_time, time, self.frame.tangent_count)
        self.current_time[0] = current_time
        self.has_pending_jump = True
        self.switches_processed_until = current_time + compute_time_tolerance(current_time)
        return self.apply_tangent_jump(-1)

    cdef int apply_post_event_jump(self) noexcept nogil:
        """Subtract f⁺ dτ from the tangents, if a jump is pending."""
        if not self.has_pending_jump:
            return OK
        cdef int status = self.apply_tangent_jump(1)
        set_constant(self.current_time, self.current_time[0], self.frame.tangent_count)
        self.has_pending_jump = False
        return status

    cdef int apply_tangent_jump(self, int side) noexcept nogil:
        """Subtract `side` f dτ, with f evaluated before (`side` = -1) or after (+1) the event."""
        cdef int stride = self.frame.stride, compartment, tangent_index
        cdef int fraction_index = self.model_data.compartments[self.compartment_count].bioavailability_index
        cdef const double* infusion_rates = self.infusion_rates if self.is_infusing else NULL
        cdef double time = self.current_time[0] + side * compute_time_tolerance(self.current_time[0])
        cdef double output_rate = 0
        cdef int status = self.solver.compute_rates(
            self.amounts, infusion_rates, time, side, self.amount_rates
        )
        for compartment in range(self.compartment_count if self.is_output_on else 0):
            output_rate += (
                infusion_rates[compartment * stride] if self.is_infusing else 0
            ) - self.amount_rates[compartment]
        self.amount_rates[self.compartment_count] = (
            output_rate if fraction_index == ABSENT else output_rate * get_dual(self.frame, fraction_index)[0]
        )
        for compartment in range(self.compartment_count + 1):
            for tangent_index in range(1, self.frame.tangent_count + 1):
                self.amounts[compartment * stride + tangent_index] -= (
                    side * self.amount_rates[compartment] * self.current_time[tangent_index]
                )
        return status
