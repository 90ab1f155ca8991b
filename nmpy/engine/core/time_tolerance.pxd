from libc.math cimport fabs


cdef inline double compute_time_tolerance(double time) noexcept nogil:
    """Return the difference below which times are equal, so that 3 * 0.1 equals 0.3."""
    return 1e-13 * fabs(time)
