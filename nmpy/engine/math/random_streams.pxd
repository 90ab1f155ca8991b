# Random numbers by SplitMix64. A stream depends only on its key, subject and index, never on a thread.

from libc.math cimport M_PI, cos, ldexp, log, sin, sqrt
from libc.stdint cimport uint64_t


cdef inline uint64_t draw_bits(uint64_t* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = stream[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t create_stream(uint64_t key, uint64_t index) noexcept nogil:
    """Return the state of stream `index` of `key`. It is also a valid key for nested streams."""
    key ^= draw_bits(&index)
    return draw_bits(&key)


cdef inline double convert_to_uniform(uint64_t bits) noexcept nogil:
    """Map `bits` to the open interval (0, 1)."""
    return (<double><long long>(bits >> 12) + 0.5) * ldexp(1, -52)


cdef inline double draw_uniform(uint64_t* stream) noexcept nogil:
    return convert_to_uniform(draw_bits(stream))


cdef inline void transform_to_normal(double* pair) noexcept nogil:
    """Replace two uniform values in `pair` with standard normal ones, by the Box-Muller transform."""
    cdef double radius = sqrt(-2 * log(pair[0])), angle = 2 * M_PI * pair[1]
    pair[0] = radius * cos(angle)
    pair[1] = radius * sin(angle)


cdef inline void fill_normal(uint64_t* stream, double* values, int count) noexcept nogil:
    """Write `count` standard normals, rounded up to even, to `values`, by Marsaglia's polar method."""
    cdef int index = 0
    cdef double first, second, squared_radius, scale
    while index < count:
        first = 2 * draw_uniform(stream) - 1
        second = 2 * draw_uniform(stream) - 1
        squared_radius = first * first + second * second
        if squared_radius < 1:
            scale = sqrt(-2 * log(squared_radius) / squared_radius)
            values[index] = first * scale
            values[index + 1] = second * scale
            index += 2
