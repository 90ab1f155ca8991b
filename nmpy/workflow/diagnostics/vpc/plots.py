"""Figures of a visual predictive check."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.workflow.common.plots.figure import FigureSpec, Panel, paginate_panels
from nmpy.workflow.common.plots.panels import (
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    label_axes,
    plot_points,
    set_log_scale,
)
from nmpy.workflow.diagnostics.vpc.statistics import CENSORED_STATISTIC

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def build_vpc_figures(
    table: pd.DataFrame, rows: pd.DataFrame, x: str, y: str, level: float, log: bool
) -> list[FigureSpec]:
    """Plot the statistics in `table`. `rows` has each observation's `stratum`, `limit`, `x` and `y`."""
    percentile_panels: list[Panel] = []
    censored_panels: list[Panel] = []
    for stratum, group in table.groupby("stratum", sort=False):
        points, title = rows[rows["stratum"] == stratum], "" if stratum == "all" else str(stratum)
        is_censored_fraction = group["statistic"] == CENSORED_STATISTIC
        percentile_panels.append(
            partial(
                _plot_percentiles,
                table=group[~is_censored_fraction],
                rows=points,
                x=x,
                y=y,
                title=title,
                log=log,
            )
        )
        if group.loc[is_censored_fraction, ["observed", "high"]].to_numpy().any():
            censored_panels.append(
                partial(_plot_censored_fraction, table=group[is_censored_fraction], x=x, title=title)
            )
    column_count, row_height = (1, 4.6) if len(percentile_panels) == 1 else (2, 3.1)
    names = ", ".join(name for name in table["statistic"].unique() if name != CENSORED_STATISTIC)
    band_caption = f"Bands are {level:g}% simulation intervals; rings mark observed values outside them."
    return [
        *paginate_panels(
            "vpc",
            f"Lines join the observed percentiles ({names}). {band_caption}",
            percentile_panels,
            column_count,
            row_height,
        ),
        *paginate_panels(
            "censored",
            f"The fraction of observations below the limit. {band_caption}",
            censored_panels,
            column_count,
            2.8,
        ),
    ]


def _plot_percentiles(
    axes: Axes, table: pd.DataFrame, rows: pd.DataFrame, x: str, y: str, title: str, log: bool
) -> None:
    plot_points(axes, rows[x], rows[y], colour="#a8a8a8", log=log)
    limit = rows["limit"].max()
    if np.isfinite(limit) and rows["limit"].min() == limit:
        axes.axhline(limit, color=GREY, linestyle=":", linewidth=1, label="Limit of quantification")
    # An interval with a censored lower bound is extended to the lowest plotted value.
    lowest_value = np.fmin.reduce([rows[y].min(), table["low"].min(), table["high"].min()])
    for name, group in table.groupby("statistic", sort=False):
        _plot_statistic(axes, group.assign(low=group["low"].fillna(lowest_value)), is_central=name == "50%")
    if log and (rows[y] > 0).any():
        axes.set_ylim(bottom=max(axes.get_ylim()[0], rows[y][rows[y] > 0].min() / 2))
        set_log_scale(axes)
    label_axes(axes, x, y, title)
    if not title:
        add_legend(axes)


def _plot_censored_fraction(axes: Axes, table: pd.DataFrame, x: str, title: str) -> None:
    _plot_statistic(axes, table, is_central=True)
    axes.set_ylim(-0.03, 1.03)
    label_axes(axes, x, "Fraction censored", title)


def _plot_statistic(axes: Axes, table: pd.DataFrame, is_central: bool) -> None:
    colour, style = (ORANGE, "-") if is_central else (BLUE, "--")
    # Extend the bands to the first and last observation.
    x = np.r_[table["from"].iloc[0], table["middle"], table["to"].iloc[-1]]
    low, high = (np.pad(table[name].to_numpy(), 1, "edge") for name in ("low", "high"))
    kind = "median" if is_central else "other percentiles"
    axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0, label=f"Simulated {kind}")
    axes.plot(table["middle"], table["observed"], style, marker=".", color=colour, label=f"Observed {kind}")
    outliers = table[table["outside"]]
    axes.plot(
        outliers["middle"], outliers["observed"], "o", color="black", markerfacecolor="none", markersize=8
    )
