"""Downsampling and smoothing of scatter plots."""

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array

SAMPLED_POINT_COUNT = 4000
_GRID_SIZE = 30  # cells along each axis
_LOESS_SPAN = 2 / 3
_CURVE_POINT_COUNT = 40
_MIN_POINT_COUNT = 10


def sample_points(x: Array, y: Array) -> NDArray[np.intp]:
    """Return the indices of a reproducible sample, plus one point per grid cell to preserve outliers."""
    if len(x) <= SAMPLED_POINT_COUNT:
        return np.arange(len(x))
    order = np.random.default_rng(0).permutation(len(x))
    column, row = ((_GRID_SIZE * (v - v.min()) / (np.ptp(v) or 1)).astype(np.intp) for v in (x, y))
    _, first_indices = np.unique((column * (_GRID_SIZE + 1) + row)[order], return_index=True)
    return order[np.union1d(np.arange(SAMPLED_POINT_COUNT), first_indices)]


def compute_loess(x: Array, y: Array) -> tuple[Array, Array]:
    """Return (x, y) of a local linear regression with tricube weights and span _LOESS_SPAN.

    Both arrays are empty if there are fewer than _MIN_POINT_COUNT points or `x` is constant.
    """
    if len(x) < _MIN_POINT_COUNT or not np.ptp(x):
        return np.empty(0), np.empty(0)
    from statsmodels.nonparametric.smoothers_lowess import lowess

    # Evaluate only at data points, since a local fit is unreliable inside a gap.
    sorted_x, x_range = np.sort(x), np.ptp(x)
    grid_indices = np.searchsorted(sorted_x, np.linspace(sorted_x[0], sorted_x[-1], _CURVE_POINT_COUNT))
    quantiles = sorted_x[:: len(x) // _CURVE_POINT_COUNT + 1]
    grid = np.union1d(sorted_x[grid_indices.clip(max=len(x) - 1)], quantiles)
    # lowess has an absolute lower bound on the local variance of x, so x is scaled to unit range.
    with np.errstate(invalid="ignore", divide="ignore"):
        curve = lowess(y, x / x_range, frac=_LOESS_SPAN, it=0, xvals=grid / x_range)
    # The fit is NaN where tied values of x fill the whole span; its limit there is their mean y.
    for index in np.flatnonzero(np.isnan(curve)):
        curve[index] = y[x == grid[index]].mean()
    return grid, curve
