"""Panel types shared by several commands. An axis is labelled with the name of its Series."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.workflow.common.plots.figure import FONT_SIZE
from nmpy.workflow.common.plots.scatter import compute_loess, sample_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From the Okabe-Ito palette, which is colour-blind safe.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"
_MAX_CATEGORY_COUNT = 6
_MAX_BAR_COUNT = 30
_MAX_LABEL_LENGTH = 30


def is_categorical(values: pd.Series) -> bool:
    """Return whether `values` are integers with at most _MAX_CATEGORY_COUNT levels."""
    return bool(values.nunique() <= _MAX_CATEGORY_COUNT and (values.dropna() % 1 == 0).all())


def label_axes(axes: Axes, x: object, y: object, title: str = "") -> None:
    """Set the axis labels and title. Math parsing is disabled, since labels may contain dollar signs."""
    for set_label, text in ((axes.set_xlabel, str(x)), (axes.set_ylabel, str(y))):
        set_label(_truncate_label(text), fontsize=FONT_SIZE, parse_math=False)
    axes.set_title(_truncate_label(title), fontsize=FONT_SIZE, parse_math=False, y=1)


def add_legend(axes: Axes) -> None:
    """Add a legend with one entry for each distinct label."""
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    axes.legend(entries.values(), entries.keys(), fontsize=FONT_SIZE - 1, framealpha=0.7, edgecolor="none")


def plot_points(axes: Axes, x: pd.Series, y: pd.Series, *, log: bool = False, colour: str = BLUE) -> None:
    """Draw a scatter plot. With `log`, the y axis is logarithmic and non-positive values are omitted."""
    x_values, y_values = _select_finite_points(x, y.where(y > 0) if log else y)
    indices = sample_points(x_values, np.log(y_values) if log else y_values)
    size = np.interp(len(indices), [30, 200, 1000, 4000], [4.5, 3.5, 2.7, 2])
    opacity = np.interp(len(indices), [30, 1000, 4000], [0.85, 0.6, 0.4])
    axes.plot(x_values[indices], y_values[indices], "o", color=colour, markersize=size, alpha=opacity, mew=0)
    axes.locator_params("x", integer=not (x_values % 1).any())
    if log and len(y_values):
        set_log_scale(axes)


def set_log_scale(axes: Axes) -> None:
    """Make the y axis logarithmic, with decimal tick labels instead of powers of ten."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    axes.set_yscale("log")
    low, high = axes.get_ylim()
    decades = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=10)
    axes.yaxis.set_major_locator(decades if high > 10 * low else MaxNLocator(5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())


def plot_trend(
    axes: Axes, x: pd.Series, y: pd.Series, *, log: bool = False, is_zero_centred: bool = False
) -> None:
    """Draw a scatter plot with a LOESS curve. `is_zero_centred` centres the y axis on a line at zero."""
    plot_points(axes, x, y, log=log)
    grid, curve = compute_loess(*_select_finite_points(x, y.where(y > 0).apply(np.log) if log else y))
    axes.autoscale_view()
    axes.plot(grid, np.exp(curve) if log else curve, color=ORANGE, linewidth=1.8, scaley=False)
    if is_zero_centred:
        centre_on_zero(axes)
    label_axes(axes, x.name, y.name)


def plot_by_covariate(axes: Axes, x: pd.Series, y: pd.Series) -> None:
    """Plot the zero-mean `y` against covariate `x`: box plots if `x` is categorical, else a trend."""
    if not is_categorical(x):
        plot_trend(axes, x, y, is_zero_centred=True)
        return
    groups = y.dropna().groupby(x)
    axes.boxplot(
        [values.to_numpy() for _, values in groups],
        tick_labels=[f"{level:g}" for level in groups.size().index],
        widths=0.5,
        medianprops={"color": ORANGE, "linewidth": 1.8},
        flierprops={"markersize": 3, "markerfacecolor": BLUE, "markeredgewidth": 0, "alpha": 0.6},
    )
    centre_on_zero(axes)
    label_axes(axes, x.name, y.name)


def plot_observed_vs_predicted(axes: Axes, predicted: pd.Series, observed: pd.Series) -> None:
    """Draw a trend plot with equal axes and the identity line."""
    plot_trend(axes, predicted, observed)
    limits = (*axes.get_xlim(), *axes.get_ylim())
    shared_limits = min(limits), max(limits)
    axes.plot(shared_limits, shared_limits, color=GREY, linewidth=0.8)
    axes.set(xlim=shared_limits, ylim=shared_limits, aspect="equal")


def plot_histogram(axes: Axes, values: pd.Series, count_label: str, normal_sd: float = 0.0) -> None:
    """Draw a histogram. A non-zero `normal_sd` overlays the zero-mean normal density with that SD."""
    finite = values[np.isfinite(values)]
    if is_categorical(finite) and not normal_sd:
        counts = finite.value_counts().sort_index()
        axes.bar([f"{level:g}" for level in counts.index], counts, color=BLUE, alpha=0.6, width=0.6)
    else:
        bins = np.histogram_bin_edges(finite, int(np.clip(len(finite) ** 0.5, 6, _MAX_BAR_COUNT)))
        if not (finite % 1).any() and bins[-1] - bins[0] < _MAX_BAR_COUNT:
            bins = np.arange(bins[0] - 0.5, bins[-1] + 1)
        heights, edges = np.histogram(finite, bins)
        axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.6)
        if normal_sd:
            z = np.linspace(-3.5, 3.5, 71)
            peak = len(finite) * (edges[1] - edges[0]) / (normal_sd * np.sqrt(2 * np.pi))
            axes.plot(z * normal_sd, peak * np.exp(-(z**2) / 2), color=ORANGE, linewidth=1.8)
    axes.locator_params("y", integer=True)
    label_axes(axes, values.name, count_label)


def plot_normal_quantiles(axes: Axes, values: pd.Series, normal_sd: float = 1.0) -> None:
    """Draw a normal Q-Q plot, with a reference line of slope `normal_sd`."""
    from scipy.special import ndtri

    ordered = values.dropna().sort_values(ignore_index=True)
    expected = pd.Series(ndtri((np.arange(len(ordered)) + 0.5) / len(ordered)))
    plot_points(axes, expected, ordered)
    axes.axline((0, 0), slope=normal_sd, color=ORANGE, linewidth=1.2)
    label_axes(axes, "Normal quantile", values.name)


def centre_on_zero(axes: Axes) -> None:
    """Make the y limits symmetric, and draw a line at zero."""
    half_range = max(map(abs, axes.get_ylim()))
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_ylim(-half_range, half_range)


def _select_finite_points(x: pd.Series, y: pd.Series) -> tuple[Array, Array]:
    x_values, y_values = x.to_numpy(float), y.to_numpy(float)
    is_finite = np.isfinite(x_values) & np.isfinite(y_values)
    return x_values[is_finite], y_values[is_finite]


def _truncate_label(text: str) -> str:
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"
