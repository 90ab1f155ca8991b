# Bounds on the amounts over one trial step, and tests of a switch's argument against its locked mode.

from libc.math cimport INFINITY, fabs, fmax, fmin, isnan

from nmpy.engine.core.kernel cimport INTEGER_SWITCH, Enclosure, Interval, Switch
from nmpy.engine.math.simd cimport SIMD_WIDTH
from nmpy.engine.solvers.ode.right_hand_side cimport (
    NEGATIVE_AMOUNT_TOLERANCE, CompartmentMask, RightHandSide, is_selected
)


# One trial step. The vectors are those of RightHandSide, and are borrowed.
cdef struct StepSamples:
    double start, end          # positions in the interval
    const double* start_state
    const double* end_state
    const double* start_rates
    const double* stage_rates  # `stage_count` consecutive vectors of dA/dt inside the step
    int stage_count
    CompartmentMask monotonic        # compartments whose stage rates are not to be used


cdef inline Interval get_mode_range(const Switch* switch) noexcept nogil:
    """The closed range of arguments in which the locked mode holds."""
    cdef double mode = switch.mode
    if switch.kind == INTEGER_SWITCH:
        return Interval(mode if mode > 0 else mode - 1, mode if mode < 0 else mode + 1)
    return Interval(-INFINITY if mode < 0 else 0, INFINITY if mode > 0 else 0)


cdef inline bint is_crossed(const Switch* switch) noexcept nogil:
    """Whether the argument, last evaluated at a point, is outside its mode's range."""
    cdef double value = switch.argument.value.lower
    cdef Interval mode_range = get_mode_range(switch)
    if not (switch.is_reached and switch.is_locked) or isnan(value):
        return False
    return value < mode_range.lower or value > mode_range.upper or isnan(switch.mode)


cdef inline bint is_resolved(const Switch* switch, double duration) noexcept nogil:
    """Whether the value at the end of a step decides the mode, given bounds over its `duration`."""
    cdef Interval value = switch.argument.value, derivative = switch.argument.derivative
    cdef Interval mode_range = get_mode_range(switch)
    if not switch.is_reached or not (derivative.lower < 0 < derivative.upper):
        return True
    if not switch.is_locked:  # the extremum of a tracked argument is what $DES stores
        return not switch.is_tracking
    # The mean value theorem tightens bounds that a repeated operand has widened.
    value.lower = fmax(value.lower, switch.start_value + duration * derivative.lower)
    value.upper = fmin(value.upper, switch.start_value + duration * derivative.upper)
    return not (value.lower < mode_range.lower or value.upper > mode_range.upper) or switch.is_stationary


cdef inline bint is_noise(RightHandSide rhs, double before, double after) noexcept nogil:
    return fmax(fabs(before), fabs(after)) <= NEGATIVE_AMOUNT_TOLERANCE * rhs.absolute_tolerance


cdef inline Enclosure enclose_amount(
    RightHandSide rhs, const StepSamples* step, int compartment, double end_rate
) noexcept nogil:
    """Bounds over a step, from the rates of its stages and of the cubic Hermite interpolant."""
    cdef int offset = compartment * rhs.stride, stage
    cdef double duration = (step.end - step.start) * rhs.length
    cdef double before = step.start_state[offset], after = step.end_state[offset], rate
    if is_noise(rhs, before, after):
        before, after = fmax(before, 0), fmax(after, 0)
    cdef double secant = (after - before) / duration, start_rate = step.start_rates[offset]
    cdef Interval value = Interval(fmin(before, after), fmax(before, after))
    cdef Interval derivative = Interval(fmin(start_rate, end_rate), fmax(start_rate, end_rate))
    if not is_selected(step.monotonic, compartment):
        for stage in range(step.stage_count + 1):
            if stage < step.stage_count:
                rate = step.stage_rates[stage * rhs.block_count * SIMD_WIDTH + offset]
            else:  # the middle Bézier coefficient of the interpolant's derivative
                rate = 3 * secant - start_rate - end_rate
            derivative = Interval(fmin(derivative.lower, rate), fmax(derivative.upper, rate))
    cdef double tolerance = rhs.absolute_tolerance + rhs.relative_tolerance * fabs(before)
    if is_noise(rhs, before, after) or duration * (derivative.upper - derivative.lower) <= tolerance:
        derivative = Interval(secant, secant)
    elif derivative.lower < 0 < derivative.upper:
        value.lower = fmax(before + duration * derivative.lower, after - duration * derivative.upper)
        value.upper = fmin(before + duration * derivative.upper, after - duration * derivative.lower)
    return Enclosure(value, derivative)
