"""Quasi-random points, for RANMETHOD with an S."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array


def compute_sobol_points(count: int, dimension: int) -> NDArray[np.uint64]:
    """Return at least `count` points, shape (points, `dimension`), as fractions of 2⁶⁴."""
    from scipy.stats import qmc

    points = qmc.Sobol(dimension, scramble=False).random_base2((count - 1).bit_length())
    return np.asarray(np.ldexp(points, 64), dtype=np.uint64)


def generate_sobol_normals(
    count: int, shape: tuple[int, int], generator: "np.random.Generator"
) -> Iterator[Array]:
    """Yield `count` normal arrays of `shape` (subjects, ETAs), with a random digital shift per subject."""
    from scipy.special import ndtri

    shifts = generator.integers(2**64, size=shape, dtype=np.uint64)
    for point in compute_sobol_points(count, shape[1])[:count]:
        yield ndtri(np.ldexp(((point ^ shifts) >> np.uint64(12)) + 0.5, -52))
