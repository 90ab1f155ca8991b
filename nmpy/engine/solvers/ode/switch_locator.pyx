"""Event location for the switches of $DES.

A step runs with every mode locked. Interval arithmetic over the step then proves that each argument g stayed
in its mode's range, or that it is monotonic, so no window is too short to be found. At a switch, whose time
has the derivatives dτ = -dg / (dg/dt), the derivatives of the amounts jump by (f⁻ - f⁺) dτ, with f = dA/dt
on either side.

Variables that $DES keeps between calls are restored after each trial, so that only accepted steps set them.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, fmax, fmin, isfinite
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from nmpy.engine.core.arena cimport Arena, reserve_capacity
from nmpy.engine.core.kernel cimport (
    INTEGER_SWITCH, OUT_OF_MEMORY, NO_SWITCH_SELECTED, OK, Enclosure, Interval, compute_switch_mode
)
from nmpy.engine.core.time_tolerance cimport compute_time_tolerance
from nmpy.engine.math.duals cimport set_constant
from nmpy.engine.solvers.ode.right_hand_side cimport allocate_state_vectors
from nmpy.engine.solvers.ode.switch_bounds cimport (
    enclose_amount, get_mode_range, is_crossed, is_noise, is_resolved
)

cdef double SHIFT_TOLERANCE = 1e-6  # relative difference below which two switches are one event
cdef double TRACKING_RESOLUTIONS = 1000  # distance from zero, in time, of an argument that $DES has reset


cdef inline bint is_same_shift(const double* first, const double* second, int tangent_count) noexcept nogil:
    cdef double difference = 0, size = 0
    cdef int tangent_index
    for tangent_index in range(1, tangent_count + 1):
        difference += fabs(first[tangent_index] - second[tangent_index])
        size += fabs(first[tangent_index])
    return difference <= SHIFT_TOLERANCE * size


@cython.final
cdef class SwitchLocator:
    def __init__(self, Arena arena, RightHandSide rhs, layout, int max_stride):
        self.rhs = rhs
        self.table.site_count = layout.switch_site_count
        self.table.selected_index = NO_SWITCH_SELECTED
        self.table.amounts = <Enclosure*>arena.allocate_bytes(rhs.size * sizeof(Enclosure))
        self.argument_index = layout.switch_argument_index
        self.scalar_count, self.dual_count = layout.scalar_count, layout.dual_count
        self.interval_variables = arena.allocate_doubles(self.scalar_count + self.dual_count * max_stride)
        self.step_variables = arena.allocate_doubles(self.scalar_count + self.dual_count * max_stride)
        self.rates = allocate_state_vectors(arena, rhs, 1)
        self.rates_before = allocate_state_vectors(arena, rhs, 1)
        self.shifted_state = allocate_state_vectors(arena, rhs, 1)
        self.time_shift = arena.allocate_doubles(max_stride)
        self.other_time_shift = arena.allocate_doubles(max_stride)

    def __dealloc__(self):
        free(self.table.switches)

    cdef void enter_interval(self, bint has_pending_start_switch) noexcept nogil:
        """Call after `rhs.enter_interval`. A switch within the time tolerance of the end is deferred."""
        cdef double start = self.rhs.start, end = start + self.rhs.length
        cdef double min_time = self.rhs.min_time, max_time = self.rhs.max_time
        self.has_pending_start_switch = has_pending_start_switch and min_time < max_time
        if min_time < max_time:
            min_time = fmin(fmax(min_time, start + compute_time_tolerance(start)), max_time)
            self.rhs.min_time = min_time
            self.rhs.max_time = fmax(fmin(max_time, end - compute_time_tolerance(end)), min_time)
        self.resolution = 4 * DBL_EPSILON * fmax(1, fmax(fabs(start), fabs(end)) / self.rhs.length)
        self.rhs.frame.switch_table = &self.table
        self.copy_variables(self.interval_variables, False)

    cdef void start_attempt(self, double* state) noexcept nogil:
        """Locks the modes at the start of the interval. A failed replay may precede this."""
        cdef double start = self.rhs.start, min_time = self.rhs.min_time
        cdef double max_time = self.rhs.max_time
        cdef int status
        self.table.count = 0
        self.copy_variables(self.interval_variables, True)
        self.copy_variables(self.step_variables, False)
        if self.has_pending_start_switch and self.rhs.tangent_count:
            self.rhs.min_time = self.rhs.max_time = start - compute_time_tolerance(start)
            status = self.evaluate_arguments(0, state, NULL) or self.enclose_arguments(True)
            self.rhs.min_time, self.rhs.max_time = min_time, max_time
            if status or self.evaluate_arguments(0, state, NULL) or self.apply_switches(0, state):
                self.table.count = 0  # $DES need not be defined before the interval

    cdef void copy_variables(self, double* buffer, bint to_frame) noexcept nogil:
        cdef KernelFrame* frame = self.rhs.frame
        cdef size_t scalar_size = self.scalar_count * sizeof(double)
        cdef size_t dual_size = self.dual_count * frame.stride * sizeof(double)
        if to_frame:
            memcpy(frame.scalars, buffer, scalar_size)
            memcpy(frame.duals, buffer + self.scalar_count, dual_size)
        else:
            memcpy(buffer, frame.scalars, scalar_size)
            memcpy(buffer + self.scalar_count, frame.duals, dual_size)

    cdef int commit_state(self, double position, double* state, double* rates) noexcept nogil:
        """Writes `rates` at an accepted point, keeps what $DES stores there, and locks new switches."""
        self.copy_variables(self.step_variables, True)
        cdef int status = self.rhs.evaluate_rates(position, state, rates)
        self.copy_variables(self.step_variables, False)
        return status or self.lock_modes(position, state, rates)

    cdef int lock_modes(self, double position, const double* state, const double* rates) noexcept nogil:
        """A switch stays unlocked while $DES resets its argument to zero, as a running maximum does."""
        cdef double duration = TRACKING_RESOLUTIONS * self.resolution * self.rhs.length
        cdef Switch* switch
        cdef size_t index
        self.set_point(position, state, rates)
        cdef int status = self.enclose_arguments(True)
        for index in range(self.table.count):
            switch = self.table.switches + index
            if not switch.is_reached:
                switch.is_locked = switch.is_tracking = False
                continue
            switch.start_value = switch.argument.value.lower
            switch.is_stationary = switch.start_value == 0 == switch.argument.derivative.lower
            if switch.is_tracking or switch.crossed_value != switch.start_value and switch.has_crossed:
                switch.is_tracking = (
                    switch.kind != INTEGER_SWITCH
                    and fabs(switch.start_value) <= duration * fabs(switch.argument.derivative.lower)
                )
                switch.is_locked = not switch.is_tracking
                switch.mode = compute_switch_mode(switch.kind, switch.start_value)
        return status

    cdef void set_point(self, double position, const double* state, const double* rates) noexcept nogil:
        cdef double time = self.rhs.get_time(position), amount, rate
        cdef double time_rate = self.rhs.min_time < self.rhs.max_time
        cdef int i
        self.table.time = Enclosure(Interval(time, time), Interval(time_rate, time_rate))
        for i in range(self.rhs.size):
            amount, rate = state[i * self.rhs.stride], rates[i * self.rhs.stride]
            self.table.amounts[i] = Enclosure(Interval(amount, amount), Interval(rate, rate))

    cdef int enclose_arguments(self, bint is_locking) noexcept nogil:
        """Runs the kernel on `table.time` and `table.amounts`, again if the table has to grow."""
        cdef SwitchTable* table = &self.table
        cdef size_t index
        table.is_locking = is_locking
        while True:
            for index in range(table.count):
                table.switches[index].is_reached = False
            table.required_count = 0
            self.rhs.kernel.enclose(self.rhs.frame)
            if table.required_count <= table.count:
                return OK
            if not reserve_capacity(
                <void**>&table.switches, &self.capacity, table.required_count, sizeof(Switch)
            ):
                return OUT_OF_MEMORY
            memset(table.switches + table.count, 0, (table.required_count - table.count) * sizeof(Switch))
            table.count = table.required_count

    cdef int evaluate_arguments(
        self, double position, double* state, const double* previous_state
    ) noexcept nogil:
        """At a trial point. With `previous_state`, an amount that is negative only by noise counts as 0."""
        cdef KernelFrame* frame = self.rhs.frame
        cdef int tangent_count = frame.tangent_count, i, offset
        self.copy_variables(self.step_variables, True)
        frame.tangent_count = 0
        cdef int status = self.rhs.evaluate_rates(position, state, self.rates)
        frame.tangent_count = tangent_count
        self.copy_variables(self.step_variables, True)
        self.set_point(position, state, self.rates)
        for i in range(self.rhs.size if previous_state != NULL else 0):
            offset = i * frame.stride
            if state[offset] < 0 and is_noise(self.rhs, previous_state[offset], state[offset]):
                self.table.amounts[i].value = Interval(0, 0)
        return status or self.enclose_arguments(False)

    cdef int classify_step(
        self, const StepSamples* step, bint may_reject, StepOutcome* outcome
    ) noexcept nogil:
        """Leaves the arguments as they are at the end of `step`, unless the outcome is UNRESOLVED."""
        cdef int status = self.evaluate_arguments(step.end, <double*>step.end_state, step.start_state), i
        cdef double duration = (step.end - step.start) * self.rhs.length
        cdef Switch* switch
        cdef size_t index
        if status:
            return status
        may_reject &= step.end - step.start > self.resolution
        outcome[0] = SWITCH_INSIDE if self.has_crossed_switch() else NO_SWITCH
        for index in range(self.table.count):
            switch = self.table.switches + index
            switch.end_argument = switch.argument
            switch.is_stationary &= switch.argument.value.lower == 0 == switch.argument.derivative.lower
        self.table.time.value.lower = self.rhs.get_time(step.start)
        for i in range(self.rhs.size):
            self.table.amounts[i] = enclose_amount(
                self.rhs, step, i, self.rates[i * self.rhs.stride]
            )
        status = self.enclose_arguments(False)
        for index in range(self.table.count):
            switch = self.table.switches + index
            if may_reject and not is_resolved(switch, duration):
                outcome[0] = UNRESOLVED
            switch.argument = switch.end_argument
        return status

    cdef bint has_crossed_switch(self) noexcept nogil:
        cdef size_t index
        for index in range(self.table.count):
            if is_crossed(self.table.switches + index):
                return True
        return False

    cdef bint has_crossed_at_start(self) noexcept nogil:
        """Whether a crossed switch began the step at the edge of its range, as an empty compartment does."""
        cdef const Switch* switch
        cdef size_t index
        for index in range(self.table.count):
            switch = self.table.switches + index
            if is_crossed(switch) and switch.start_value == 0 and switch.kind != INTEGER_SWITCH:
                return True
        return False

    cdef double estimate_switch_offset(self) noexcept nogil:
        """Newton's step, as a position, to the earliest switch. NaN if a crossed switch has no estimate."""
        cdef double min_offset = INFINITY, derivative, boundary, offset
        cdef const Switch* switch
        cdef Interval mode_range
        cdef size_t index
        for index in range(self.table.count):
            switch = self.table.switches + index
            derivative, mode_range = switch.argument.derivative.lower, get_mode_range(switch)
            boundary = mode_range.upper if derivative > 0 else mode_range.lower
            offset = (boundary - switch.argument.value.lower) / derivative
            if is_crossed(switch) and not -INFINITY < offset <= 0:
                return NAN
            if switch.is_reached and switch.is_locked and derivative != 0:
                min_offset = fmin(min_offset, offset)
        return min_offset / self.rhs.length

    cdef int apply_switches(self, double position, double* state) noexcept nogil:
        """Changes the modes that `evaluate_arguments` has just found crossed at this point."""
        cdef int stride = self.rhs.stride, status = OK, i, tangent_index
        cdef size_t index, _round
        cdef double jump
        # Each iteration applies one event. Independent switches can coincide at round initial estimates.
        for _round in range(self.table.count):
            if status or not self.has_crossed_switch():
                break
            status = self.unlock_modes(position, state) or self.evaluate_after_switch(position, state)
            for i in range(self.rhs.size):
                jump = self.rates_before[i * stride] - self.rates[i * stride]
                for tangent_index in range(1, self.rhs.tangent_count + 1):
                    state[i * stride + tangent_index] += jump * self.time_shift[tangent_index]
            for index in range(self.table.count):
                self.table.switches[index].has_crossed = False
        return status

    cdef int unlock_modes(self, double position, double* state) noexcept nogil:
        """Sets `time_shift` and `rates_before`. Crossed switches with another shift stay locked."""
        cdef int tangent_count = self.rhs.tangent_count, status = OK
        cdef bint is_first = True
        cdef Switch* switch
        cdef size_t index
        memcpy(self.rates_before, self.rates, self.rhs.size * self.rhs.stride * sizeof(double))
        for index in range(self.table.count):
            switch = self.table.switches + index
            switch.has_crossed = is_crossed(switch)
            switch.crossed_value = switch.argument.value.lower
            switch.is_deferred = False
            if switch.has_crossed and tangent_count and is_first:
                status = status or self.compute_time_shift(index, position, state, self.time_shift)
                is_first = False
            elif switch.has_crossed and tangent_count:
                status = status or self.compute_time_shift(index, position, state, self.other_time_shift)
                switch.is_deferred = not is_same_shift(self.time_shift, self.other_time_shift, tangent_count)
                switch.has_crossed = not switch.is_deferred
        return status

    cdef int compute_time_shift(
        self, size_t index, double position, double* state, double* shift
    ) noexcept nogil:
        """Writes dτ of a crossed switch. It is zero where the argument leaves its range with no slope."""
        cdef KernelFrame* frame = self.rhs.frame
        cdef const double* argument = frame.duals + self.argument_index * frame.stride
        cdef int tangent_index
        self.table.selected_index = <Py_ssize_t>index
        cdef int status = self.rhs.evaluate_rates(position, state, self.rates)
        self.table.selected_index = NO_SWITCH_SELECTED
        for tangent_index in range(1, frame.tangent_count + 1):
            shift[tangent_index] = (
                -argument[tangent_index] / self.table.switches[index].argument.derivative.lower
            )
            shift[tangent_index] = shift[tangent_index] if isfinite(shift[tangent_index]) else 0
        self.copy_variables(self.step_variables, True)
        return status

    cdef int evaluate_after_switch(self, double position, const double* state) noexcept nogil:
        """Writes `rates`. $DES runs at the moving time τ, so what it stores has the derivatives of τ."""
        cdef int stride = self.rhs.stride
        cdef int tangent_count = self.rhs.tangent_count, status = OK, i, tangent_index
        cdef size_t index
        memcpy(self.shifted_state, state, self.rhs.size * stride * sizeof(double))
        for tangent_index in range(1, tangent_count + 1):
            self.rhs.time[tangent_index] = self.time_shift[tangent_index]
            for i in range(self.rhs.size):
                self.shifted_state[i * stride + tangent_index] += (
                    self.rates_before[i * stride] * self.time_shift[tangent_index]
                )
        # The second call reads the variables that the first has stored.
        for _ in range(2):
            for index in range(self.table.count):
                self.table.switches[index].is_locked = self.table.switches[index].is_deferred
            status = status or self.commit_state(position, self.shifted_state, self.rates)
        set_constant(self.rhs.time, 0, tangent_count)
        return status
