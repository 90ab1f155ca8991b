"""NONMEM's default stream: the Lehmer generator of Park and Miller, and Box and Muller's normals."""

from libc.math cimport M_PI, cos, log, sin, sqrt
from libc.string cimport memcpy

cdef long long MULTIPLIER = 16807
cdef long long MODULUS = 2147483647


cdef class RandomSource:
    """`second_seed` holds the bits of `cached_normal`, in single precision."""

    def __init__(self, long long seed, int second_seed, bint is_uniform):
        self.state = seed % MODULUS or 1
        memcpy(&self.cached_normal, &second_seed, sizeof(float))
        self.is_uniform = is_uniform

    @property
    def seeds(self):
        cdef int second_seed = 0
        memcpy(&second_seed, &self.cached_normal, sizeof(float))
        return self.state, second_seed

    cdef double draw_value(self) noexcept nogil:
        return self.draw_uniform() if self.is_uniform else self.draw_normal()

    cdef double draw_uniform(self) noexcept nogil:
        self.state = self.state * MULTIPLIER % MODULUS
        return <double>self.state / MODULUS

    cdef double draw_normal(self) noexcept nogil:
        cdef double value = self.cached_normal, radius, angle
        if value != 0:
            self.cached_normal = 0
            return value
        radius = sqrt(-2 * log(self.draw_uniform()))
        angle = 2 * M_PI * self.draw_uniform()
        self.cached_normal = <float>(radius * cos(angle))
        return <float>(radius * sin(angle))
