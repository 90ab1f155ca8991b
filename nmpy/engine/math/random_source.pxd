# One random source of $SIMULATION; not thread-safe. `draw_value` is uniform on (0, 1) or standard normal.
cdef class RandomSource:
    cdef long long state
    cdef float cached_normal  # the second normal of a pair, or 0
    cdef bint is_uniform

    cdef double draw_value(self) noexcept nogil
    cdef double draw_uniform(self) noexcept nogil
    cdef double draw_normal(self) noexcept nogil
