# The functions that generated code calls. None allocates or raises; a domain error gives NaN or infinity.

from libc.math cimport copysign, erfc, fabs, log, sin, tan, M_PI, M_SQRT1_2

from nmpy.engine.core.kernel cimport SwitchKind, SwitchTable, compute_switch_mode


cdef inline double get_switch_mode(
    const SwitchTable* table, double site, double iteration, double kind, double argument
) noexcept nogil:
    """The locked mode of a switch, or else the mode of `argument`."""
    cdef size_t index
    if table != NULL and not table.is_bypassed:
        index = <size_t>(site + iteration * table.site_count)
        if index < table.count and table.switches[index].is_locked:
            return table.switches[index].mode
    return compute_switch_mode(<SwitchKind><int>kind, argument)


cdef inline bint is_switch_selected(const SwitchTable* table, double site, double iteration) noexcept nogil:
    return table != NULL and site + iteration * table.site_count == table.selected_index


cdef inline Py_ssize_t map_index(double index, Py_ssize_t size, bint* is_invalid) noexcept nogil:
    """The 0-based offset of the 1-based `index`. Outside 1..`size`, sets `is_invalid` and returns 0."""
    if 1 <= index < size + 1:
        return <Py_ssize_t>index - 1
    is_invalid[0] = True
    return 0


# Unlike C's fmin and fmax, these two propagate a NaN in their first operand.
cdef inline double compute_minimum(double x, double limit) noexcept nogil:
    return limit if x > limit else x


cdef inline double compute_maximum(double x, double limit) noexcept nogil:
    return limit if x < limit else x


cdef inline double clamp_magnitude(double x, double min_magnitude) noexcept nogil:
    """The guard of all protected functions, which also replaces NaN and limits `x` to INFNTY (1e154)."""
    if not x <= 1e154:
        return 1e154 if x > 0 else 1e-15
    return min_magnitude if fabs(x) < min_magnitude else x


cdef inline double clamp_to_unit(double x, double max_magnitude) noexcept nogil:
    return copysign(1, x) if 1 < fabs(x) <= max_magnitude else x


cdef inline double clamp_power_base(double x, double tolerance) noexcept nogil:
    return 0 if -tolerance < x < 0 else x


cdef inline double compute_normal_cdf(double x) noexcept nogil:
    return 0.5 * erfc(-x * M_SQRT1_2)


cdef inline double compute_digamma(double x) noexcept nogil:
    """By reflection, recurrence and the asymptotic series (Abramowitz and Stegun 6.3.7, 6.3.5, 6.3.18)."""
    cdef double total = 0, w
    if x <= 0:
        total = -M_PI / tan(M_PI * x)
        x = 1 - x
    while x < 12:
        total -= 1 / x
        x += 1
    w = 1 / (x * x)
    total -= w * (1 / 12. - w * (1 / 120. - w * (1 / 252. - w * (1 / 240. - w / 132))))
    return total + log(x) - 0.5 / x


cdef inline double compute_trigamma(double x) noexcept nogil:
    """By the same method as `compute_digamma` (6.4.7, 6.4.6, 6.4.12)."""
    cdef double total = 0, w
    if x <= 0:
        w = M_PI / sin(M_PI * x)
        return w * w - compute_trigamma(1 - x)
    while x < 12:
        total += 1 / (x * x)
        x += 1
    w = 1 / (x * x)
    return total + w / 2 + (1 + w * (1 / 6. - w * (1 / 30. - w * (1 / 42. - w * (1 / 30. - w * 5 / 66))))) / x
