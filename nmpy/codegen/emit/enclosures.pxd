# Interval arithmetic on a function of time and on its derivative, for the kernel routine `enclose`.
#
# Each function returns bounds that hold for all operands within their bounds. Rounding is to nearest, so
# operands of zero width give the same value as `des`. Outside a domain, bounds are infinite or NaN.

from libc.math cimport (
    INFINITY, M_LN10, M_PI, M_PI_2, acos, asin, atan, ceil, cos, exp, fmax, fmin, lgamma, log, log10,
    pow, sin, sqrt, tan
)

from nmpy.codegen.emit.functions cimport (
    clamp_magnitude, clamp_to_unit, compute_digamma, compute_normal_cdf, clamp_power_base
)
from nmpy.engine.core.kernel cimport Enclosure, Interval, Switch, SwitchKind, SwitchTable, compute_switch_mode


cdef inline Interval make_hull(double first, double second) noexcept nogil:
    """A NaN operand beside a number makes the hull the whole real line."""
    if (first != first) != (second != second):
        return Interval(-INFINITY, INFINITY)
    return Interval(fmin(first, second), fmax(first, second))


cdef inline Interval join_intervals(Interval x, Interval y) noexcept nogil:
    return Interval(fmin(x.lower, y.lower), fmax(x.upper, y.upper))


cdef inline bint has_interior_zero(Interval x) noexcept nogil:
    return x.lower < 0 < x.upper


cdef inline Interval negate_interval(Interval x) noexcept nogil:
    return Interval(-x.upper, -x.lower)


cdef inline Interval add_intervals(Interval x, Interval y) noexcept nogil:
    return Interval(x.lower + y.lower, x.upper + y.upper)


cdef inline Interval multiply_intervals(Interval x, Interval y) noexcept nogil:
    return Interval(
        fmin(fmin(x.lower * y.lower, x.lower * y.upper), fmin(x.upper * y.lower, x.upper * y.upper)),
        fmax(fmax(x.lower * y.lower, x.lower * y.upper), fmax(x.upper * y.lower, x.upper * y.upper)),
    )


cdef inline Interval divide_intervals(Interval x, Interval y) noexcept nogil:
    if has_interior_zero(y):
        return Interval(-INFINITY, INFINITY)
    return Interval(
        fmin(fmin(x.lower / y.lower, x.lower / y.upper), fmin(x.upper / y.lower, x.upper / y.upper)),
        fmax(fmax(x.lower / y.lower, x.lower / y.upper), fmax(x.upper / y.lower, x.upper / y.upper)),
    )


cdef inline Interval invert_interval(Interval x) noexcept nogil:
    return divide_intervals(Interval(1, 1), x)


cdef inline Interval raise_interval(Interval x, double exponent) noexcept nogil:
    cdef Interval ends = make_hull(pow(x.lower, exponent), pow(x.upper, exponent))
    if not has_interior_zero(x) or exponent == 0:
        return ends
    return join_intervals(ends, Interval(0, 0)) if exponent > 0 else Interval(-INFINITY, INFINITY)


cdef inline bint contains_phase(Interval x, double phase, double period) noexcept nogil:
    """Whether `phase` + k `period` is inside `x` for some integer k."""
    return phase + period * ceil((x.lower - phase) / period) < x.upper


cdef inline Interval extend_to_extrema(Interval ends, Interval x, double peak_phase) noexcept nogil:
    """The range of a sinusoid on `x`, from the hull of its values at both ends."""
    return Interval(
        -1 if contains_phase(x, peak_phase + M_PI, 2 * M_PI) else ends.lower,
        1 if contains_phase(x, peak_phase, 2 * M_PI) else ends.upper,
    )


cdef inline Interval compute_sine_range(Interval x) noexcept nogil:
    return extend_to_extrema(make_hull(sin(x.lower), sin(x.upper)), x, M_PI_2)


cdef inline Interval compute_cosine_range(Interval x) noexcept nogil:
    return extend_to_extrema(make_hull(cos(x.lower), cos(x.upper)), x, 0)


cdef inline Interval scale_derivative(Interval factor, Enclosure x) noexcept nogil:
    """One term of the chain rule. It is zero for a constant `x`, even if `factor` is infinite."""
    if x.derivative.lower == 0 == x.derivative.upper:
        return x.derivative
    return multiply_intervals(factor, x.derivative)


cdef inline Enclosure enclose_constant(double value) noexcept nogil:
    return Enclosure(Interval(value, value), Interval(0, 0))


cdef inline Enclosure enclose_neg(Enclosure x) noexcept nogil:
    return Enclosure(negate_interval(x.value), negate_interval(x.derivative))


cdef inline Enclosure enclose_sum(Enclosure x, Enclosure y) noexcept nogil:
    return Enclosure(add_intervals(x.value, y.value), add_intervals(x.derivative, y.derivative))


cdef inline Enclosure enclose_difference(Enclosure x, Enclosure y) noexcept nogil:
    return enclose_sum(x, enclose_neg(y))


cdef inline Enclosure enclose_product(Enclosure x, Enclosure y) noexcept nogil:
    return Enclosure(
        multiply_intervals(x.value, y.value),
        add_intervals(scale_derivative(y.value, x), scale_derivative(x.value, y)),
    )


cdef inline Enclosure enclose_quotient(Enclosure x, Enclosure y) noexcept nogil:
    cdef Interval quotient = divide_intervals(x.value, y.value)
    cdef Interval numerator = add_intervals(x.derivative, scale_derivative(negate_interval(quotient), y))
    return Enclosure(quotient, divide_intervals(numerator, y.value))


cdef inline Enclosure enclose_power(Enclosure x, Enclosure exponent) noexcept nogil:
    cdef double p = exponent.value.lower
    cdef Interval value = raise_interval(x.value, p), by_base = raise_interval(x.value, p - 1)
    if p != exponent.value.upper:
        value = join_intervals(value, raise_interval(x.value, exponent.value.upper))
        by_base = join_intervals(by_base, raise_interval(x.value, exponent.value.upper - 1))
    cdef Interval by_exponent = multiply_intervals(value, make_hull(log(x.value.lower), log(x.value.upper)))
    by_base = multiply_intervals(exponent.value, by_base)
    return Enclosure(
        value, add_intervals(scale_derivative(by_base, x), scale_derivative(by_exponent, exponent))
    )


cdef inline Enclosure enclose_exp(Enclosure x) noexcept nogil:
    cdef Interval value = make_hull(exp(x.value.lower), exp(x.value.upper))
    return Enclosure(value, scale_derivative(value, x))


cdef inline Enclosure enclose_log(Enclosure x) noexcept nogil:
    cdef Interval value = make_hull(log(x.value.lower), log(x.value.upper))
    return Enclosure(value, scale_derivative(invert_interval(x.value), x))


cdef inline Enclosure enclose_log10(Enclosure x) noexcept nogil:
    cdef Interval value = make_hull(log10(x.value.lower), log10(x.value.upper))
    return Enclosure(value, divide_intervals(enclose_log(x).derivative, Interval(M_LN10, M_LN10)))


cdef inline Enclosure enclose_sqrt(Enclosure x) noexcept nogil:
    cdef Interval value = make_hull(sqrt(x.value.lower), sqrt(x.value.upper))
    return Enclosure(value, scale_derivative(divide_intervals(Interval(0.5, 0.5), value), x))


cdef inline Enclosure enclose_sin(Enclosure x) noexcept nogil:
    return Enclosure(compute_sine_range(x.value), scale_derivative(compute_cosine_range(x.value), x))


cdef inline Enclosure enclose_cos(Enclosure x) noexcept nogil:
    cdef Interval derivative = negate_interval(compute_sine_range(x.value))
    return Enclosure(compute_cosine_range(x.value), scale_derivative(derivative, x))


cdef inline Enclosure enclose_tan(Enclosure x) noexcept nogil:
    if contains_phase(x.value, M_PI_2, M_PI):
        return Enclosure(Interval(-INFINITY, INFINITY), Interval(-INFINITY, INFINITY))
    cdef Interval value = make_hull(tan(x.value.lower), tan(x.value.upper))
    return Enclosure(value, scale_derivative(add_intervals(Interval(1, 1), raise_interval(value, 2)), x))


cdef inline Enclosure enclose_asin(Enclosure x) noexcept nogil:
    cdef Interval value = make_hull(asin(x.value.lower), asin(x.value.upper))
    return Enclosure(value, scale_derivative(invert_interval(compute_cosine_range(value)), x))


cdef inline Enclosure enclose_acos(Enclosure x) noexcept nogil:
    cdef Interval value = make_hull(acos(x.value.lower), acos(x.value.upper))
    return Enclosure(value, negate_interval(enclose_asin(x).derivative))


cdef inline Enclosure enclose_atan(Enclosure x) noexcept nogil:
    cdef Interval derivative = invert_interval(add_intervals(Interval(1, 1), raise_interval(x.value, 2)))
    return Enclosure(make_hull(atan(x.value.lower), atan(x.value.upper)), scale_derivative(derivative, x))


cdef inline Enclosure enclose_phi(Enclosure x) noexcept nogil:
    cdef Interval square = raise_interval(x.value, 2)
    cdef double peak = 1 / sqrt(2 * M_PI)
    cdef Interval density = make_hull(peak * exp(-0.5 * square.lower), peak * exp(-0.5 * square.upper))
    cdef Interval value = make_hull(compute_normal_cdf(x.value.lower), compute_normal_cdf(x.value.upper))
    return Enclosure(value, scale_derivative(density, x))


cdef inline Enclosure enclose_gamln(Enclosure x) noexcept nogil:
    """For positive `x`, where log Γ is convex and so lies above its tangents."""
    cdef Interval value = make_hull(lgamma(x.value.lower), lgamma(x.value.upper))
    cdef Interval derivative = make_hull(compute_digamma(x.value.lower), compute_digamma(x.value.upper))
    if has_interior_zero(derivative):
        value.lower = lgamma(x.value.lower) + derivative.lower * (x.value.upper - x.value.lower)
    return Enclosure(value, scale_derivative(derivative, x))


# The three guards of functions.pxd change their operand only in a negligible range.
cdef inline Enclosure enclose_at_least_in_size(Enclosure x, Enclosure limit) noexcept nogil:
    cdef double size = limit.value.lower
    x.value = make_hull(clamp_magnitude(x.value.lower, size), clamp_magnitude(x.value.upper, size))
    return x


cdef inline Enclosure enclose_at_most_one(Enclosure x, Enclosure limit) noexcept nogil:
    cdef double max_magnitude = limit.value.lower
    x.value = make_hull(
        clamp_to_unit(x.value.lower, max_magnitude), clamp_to_unit(x.value.upper, max_magnitude)
    )
    return x


cdef inline Enclosure enclose_power_base(Enclosure x, Enclosure limit) noexcept nogil:
    cdef double tolerance = limit.value.lower
    x.value = make_hull(
        clamp_power_base(x.value.lower, tolerance), clamp_power_base(x.value.upper, tolerance)
    )
    return x


cdef inline void record_switch(
    SwitchTable* table, double site, double iteration, double kind, Enclosure argument
) noexcept nogil:
    """Stores the bounds of a switch's argument, and locks its mode if `table.is_locking`."""
    cdef size_t index = <size_t>(site + iteration * table.site_count)
    table.required_count = max(table.required_count, index + 1)
    if index >= table.count:
        return
    cdef Switch* switch = table.switches + index
    switch.is_reached = True
    switch.argument = argument
    if table.is_locking and not (switch.is_locked or switch.is_tracking):
        switch.kind = <SwitchKind><int>kind
        switch.mode = compute_switch_mode(switch.kind, argument.value.lower)
        switch.is_locked = True
