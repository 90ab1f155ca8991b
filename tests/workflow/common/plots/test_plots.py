from functools import partial

import numpy as np
import pandas as pd
import pytest

from nmpy.workflow.common.plots.figure import FigureSpec
from nmpy.workflow.common.plots.panels import plot_trend
from nmpy.workflow.common.plots.scatter import compute_loess


@pytest.mark.parametrize(("count", "x_scale"), [(60, 1), (60, 1e-9), (20_000, 1)])
def test_the_smoother_is_local_weighted_regression(count, x_scale):
    generator = np.random.default_rng(0)
    x = generator.uniform(0, 6, count)
    y = np.sin(x) + generator.normal(0, 0.1, count)
    grid, curve = compute_loess(x * x_scale, y)
    assert len(grid) > 20
    for position, value in zip(grid / x_scale, curve, strict=True):
        distances = abs(x - position) / np.sort(abs(x - position))[2 * count // 3 - 1]
        line = np.polyfit(x, y, 1, w=np.sqrt((1 - distances.clip(max=1) ** 3) ** 3))
        assert value == pytest.approx(np.polyval(line, position), abs=1e-6)


def test_the_smoother_returns_the_mean_where_tied_x_values_fill_the_span():
    x = np.append(np.zeros(80), np.arange(1.0, 21))
    y = np.append(np.tile([1.0, 3.0], 40), np.full(20, 5.0))
    grid, curve = compute_loess(x, y)
    assert np.isfinite(curve).all()
    assert (grid[0], curve[0]) == pytest.approx((0, 2))


def test_a_large_scatter_plot_is_downsampled_and_keeps_its_outliers():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    y[[17, 99_000]] = -9, 12
    figure_spec = FigureSpec("scatter", "", [partial(plot_trend, x=pd.Series(x), y=pd.Series(y))])
    plotted_values = figure_spec.figure.axes[0].lines[0].get_ydata()
    assert len(plotted_values) < 7000
    assert {-9, 12} <= set(plotted_values)
    assert len(figure_spec.png) < 80_000
