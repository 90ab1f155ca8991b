"""The default random generator in plain Python: Lehmer uniforms and Box-Muller normals."""

from math import cos, log, pi, sin, sqrt

SINGLE_PRECISION_TOLERANCE = 2e-6  # NONMEM's normal numbers have single precision


def generate_uniforms(seed):
    while True:
        seed = seed * 16807 % (2**31 - 1)
        yield seed / (2**31 - 1)


def generate_normals(seed):
    source = generate_uniforms(seed)
    while True:
        radius, angle = sqrt(-2 * log(next(source))), 2 * pi * next(source)
        yield from (radius * sin(angle), radius * cos(angle))
