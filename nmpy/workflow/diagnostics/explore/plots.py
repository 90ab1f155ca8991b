"""Figures of the `explore` workflow."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.workflow.common.plots.figure import FONT_SIZE, FigureSpec, Panel, paginate_panels
from nmpy.workflow.common.plots.panels import BLUE, label_axes, plot_histogram, plot_points, plot_trend
from nmpy.workflow.common.result import format_cell
from nmpy.workflow.diagnostics.records import AnnotatedRecords

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LINE_COUNT = 100
_MAX_ANNOTATED_MATRIX_SIZE = 14


def build_index_figures(records: AnnotatedRecords, doses: pd.DataFrame) -> list[FigureSpec]:
    """Plot DV, the dose items, time and the covariates against ID."""
    frame, observations = records.frame, records.observations
    items = [group["DV"].rename(f"DV{name}") for name, group in records.group_by_endpoint(observations)]
    items += [doses[name] for name in ("AMT", "RATE", "II", "ADDL") if name in doses and doses[name].any()]
    items += [frame[name] for name in (*records.time_columns[:1], *records.covariates)]
    panels = [partial(_plot_index, ids=frame["ID"][values.index], values=values) for values in items]
    caption = (
        "Each item against ID. The title gives the value farthest from the median, a possible entry error."
    )
    return paginate_panels("index", caption, panels)


def build_covariate_figures(baseline: pd.DataFrame, correlations: pd.DataFrame) -> list[FigureSpec]:
    """Plot histograms of `baseline` (one row per subject) and the correlation matrix."""
    panels = [partial(plot_histogram, values=baseline[name], count_label="Subjects") for name in baseline]
    figure_specs = paginate_panels("covariates", "Each subject's first value.", panels, 3, 2.3)
    if len(correlations) > 1:
        size, panel = min(9, 2.4 + 0.5 * len(correlations)), partial(_plot_correlations, matrix=correlations)
        figure_specs.append(
            FigureSpec("correlations", "Spearman's correlations.", [panel], int(9 / size), size)
        )
    return figure_specs


def build_profile_figures(records: AnnotatedRecords, rows: pd.DataFrame, suffix: str) -> list[FigureSpec]:
    """Plot one endpoint's DV, with a row of panels for each time column. `suffix` extends the figure name."""
    y = "DV" if (rows["scale"] == "linear").all() else "Value"
    views = [(rows["DV"].rename(y), False), (rows["DV"].rename(f"{y} (log scale)"), True)]
    if "last dose" in rows and (rows["last dose"] > 0).any():
        normalised = rows["DV"] / rows["last dose"].where(rows["last dose"] > 0)
        views.append((normalised.rename(f"{y} / last dose (log scale)"), True))
    panels: list[Panel] = [
        partial(_plot_profiles, rows=rows, x=x, y=values, log=log)
        for x in records.time_columns
        for values, log in views
    ]
    caption = (
        f"The orange line is a smoother. Thin lines join the points of up to {_MAX_LINE_COUNT} subjects."
    )
    return paginate_panels(f"profiles{suffix}", caption, panels, len(views), 2.8)


def _plot_index(axes: Axes, ids: pd.Series, values: pd.Series) -> None:
    plot_points(axes, ids, values)
    farthest = (values - values.median()).abs().idxmax()
    title = (
        f"{format_cell(values[farthest])} at ID {format_cell(ids[farthest])}" if values.nunique() > 2 else ""
    )
    label_axes(axes, "ID", values.name, title)


def _plot_profiles(axes: Axes, rows: pd.DataFrame, x: str, y: pd.Series, log: bool) -> None:
    plot_trend(axes, rows[x], y, log=log)
    plotted_rows = rows[rows["subject"].isin(rows["subject"].unique()[:_MAX_LINE_COUNT])]
    # Break the line at each new subject and, if `x` is the time after dose, at each dose.
    origins = plotted_rows["TIME"] - plotted_rows[x]
    break_indices = np.flatnonzero(
        plotted_rows["subject"].diff().ne(0) | (plotted_rows[x].diff() < 0) | (origins.diff().abs() > 1e-6)
    )
    values = (y.where(y > 0) if log else y)[plotted_rows.index]
    x_values, y_values = (
        np.insert(series.to_numpy(), break_indices, np.nan) for series in (plotted_rows[x], values)
    )
    axes.plot(x_values, y_values, color=BLUE, alpha=0.25, linewidth=0.6, zorder=1)


def _plot_correlations(axes: Axes, matrix: pd.DataFrame) -> None:
    axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_xticks(range(len(matrix)), matrix.columns, rotation=30, parse_math=False)
    axes.set_yticks(range(len(matrix)), matrix.index, parse_math=False)
    if len(matrix) <= _MAX_ANNOTATED_MATRIX_SIZE:
        for (row, column), value in np.ndenumerate(matrix.to_numpy()):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}", color=colour, ha="center", va="center", fontsize=FONT_SIZE)
