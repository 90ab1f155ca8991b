"""The report's figures for one endpoint. `suffix` identifies the endpoint in figure names."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.workflow.common.fitted_model import FittedModel
from nmpy.workflow.common.plots import panels as panel_types
from nmpy.workflow.common.plots.figure import FigureSpec, Panel, paginate_panels
from nmpy.workflow.common.result import format_cell
from nmpy.workflow.diagnostics.records import AnnotatedRecords
from nmpy.workflow.diagnostics.report.curves import predict_curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def build_residual_figures(
    records: AnnotatedRecords, rows: pd.DataFrame, residual_name: str, suffix: str
) -> Iterator[FigureSpec]:
    """Yield the prediction, residual and NPDE figures. `residual_name` is CWRES or WRES."""
    panels: list[Panel] = [
        partial(panel_types.plot_observed_vs_predicted, predicted=rows[x], observed=rows["DV"])
        for x in ("PRED", "IPRED")
    ]
    yield FigureSpec(
        f"predictions{suffix}", "The grey line is identity, and the orange one a smoother.", panels, 2, 4
    )
    panels = [
        partial(panel_types.plot_trend, x=rows[x], y=rows[residual_name], is_zero_centred=True)
        for x in ("PRED", *records.time_columns, "ID")
    ]
    panels.append(partial(panel_types.plot_trend, x=rows["PRED"], y=rows["RES"], is_zero_centred=True))
    panels.append(partial(panel_types.plot_trend, x=rows["IPRED"], y=rows["IWRES"].abs().rename("|IWRES|")))
    caption = (
        f"{residual_name} should scatter around zero. "
        "A trend in |IWRES| suggests a misspecified residual error model."
    )
    yield FigureSpec(f"residuals{suffix}", caption, panels)
    panels = [
        partial(panel_types.plot_by_covariate, x=x, y=rows[residual_name])
        for x in records.select_varying_covariates(rows)
    ]
    yield from paginate_panels(
        f"covariates{suffix}", f"A trend in {residual_name} suggests an effect that the model lacks.", panels
    )
    if rows["NPDE"].count():
        yield _build_npde_figure(records, rows, suffix)


def _build_npde_figure(records: AnnotatedRecords, rows: pd.DataFrame, suffix: str) -> FigureSpec:
    panels: list[Panel] = [
        partial(panel_types.plot_histogram, values=rows["NPDE"], count_label="Observations", normal_sd=1),
        partial(panel_types.plot_normal_quantiles, values=rows["NPDE"]),
        *(
            partial(panel_types.plot_trend, x=rows[x], y=rows["NPDE"], is_zero_centred=True)
            for x in ("PRED", *records.time_columns[:1])
        ),
    ]
    mean, sd = rows["NPDE"].mean(), rows["NPDE"].std()
    caption = f"NPDE should be standard normal. Its mean is {mean:.2f} and its SD {sd:.2f}."
    return FigureSpec(f"npde{suffix}", caption, panels, 2)


def build_profile_figures(
    fitted: FittedModel, records: AnnotatedRecords, rows: pd.DataFrame, suffix: str, subject_count: int
) -> Iterator[FigureSpec]:
    """Yield the typical curve over the data, and `subject_count` individual fits from best to worst."""
    x = "TIME" if "TIME" in rows else "PRED"
    mean_squared_iwres = (rows["IWRES"] ** 2).groupby(rows["subject"]).mean().sort_values(kind="stable")
    plotted_subjects = mean_squared_iwres.index[
        np.unique(
            np.linspace(len(mean_squared_iwres) - 1, 0, min(subject_count, len(mean_squared_iwres)))
            .round()
            .astype(int)
        )
    ]
    typical_subject = _find_typical_subject(records, rows, x)
    curves = predict_curves(fitted, records, rows[rows["subject"].isin([typical_subject, *plotted_subjects])])
    log_options = [False, True] if (rows["DV"] > 0).mean() > 0.8 else [False]
    curve, typical_id = (
        curves[curves["subject"] == typical_subject],
        rows.loc[rows["subject"] == typical_subject, "ID"].iloc[0],
    )
    panels: list[Panel] = [
        partial(_plot_typical_curve, rows=rows, curve=curve, x=x, log=log) for log in log_options
    ]
    caption = (
        f"All observations, and the population prediction for ID {format_cell(typical_id)}, "
        "whose design is typical."
    )
    yield FigureSpec(f"typical curve{suffix}", caption, panels, 2, 3.2)
    panels = [
        partial(
            _plot_individual_fit,
            rows=rows[rows["subject"] == subject],
            curve=curves[curves["subject"] == subject],
            x=x,
        )
        for subject in plotted_subjects
    ]
    caption = (
        f"{len(plotted_subjects)} of {len(mean_squared_iwres)} subjects, "
        "evenly spaced from the best fitted to the worst by IWRES. "
        "The solid line is the individual prediction, and the dashed one the population's."
    )
    yield from paginate_panels(f"individuals{suffix}", caption, panels, 3, 2.1)


def _find_typical_subject(records: AnnotatedRecords, rows: pd.DataFrame, x: str) -> int:
    """Return the subject nearest the median PRED, dose and covariates, in the top quartile of follow-up."""
    subjects = rows.groupby("subject")
    end_times = subjects[x].max()
    features = subjects[
        [column for column in ("PRED", "last dose", *records.covariates) if column in rows]
    ].mean()
    distances = ((features.rank(pct=True) - 0.5) ** 2).sum(axis=1)
    return int(distances[end_times >= end_times.quantile(0.75)].sort_values(kind="stable").index[0])


def _plot_typical_curve(axes: Axes, rows: pd.DataFrame, curve: pd.DataFrame, x: str, log: bool) -> None:
    panel_types.plot_points(axes, rows[x], rows["DV"], log=log)
    if log:
        axes.set_ylim(axes.get_ylim())  # the curve may start near zero
    _plot_curve(axes, curve, x, "PRED", panel_types.ORANGE, "-")
    panel_types.label_axes(axes, x, "DV (log scale)" if log else "DV")


def _plot_individual_fit(axes: Axes, rows: pd.DataFrame, curve: pd.DataFrame, x: str) -> None:
    _plot_curve(axes, curve, x, "PRED", panel_types.GREY, "--")
    _plot_curve(axes, curve, x, "IPRED", panel_types.ORANGE, "-")
    panel_types.plot_points(axes, rows[x], rows["DV"])
    if axes.dataLim.ymin > 0:
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax)
    panel_types.label_axes(axes, x, "DV", f"ID {format_cell(rows['ID'].iloc[0])}")


def _plot_curve(axes: Axes, curve: pd.DataFrame, x: str, y: str, colour: str, style: str) -> None:
    for _, segment in curve.groupby("occasion" if "occasion" in curve else "subject"):
        segment = segment.sort_values(x, kind="stable")
        axes.plot(
            segment[x],
            segment[y],
            color=colour,
            linestyle=style,
            linewidth=1.3,
            marker="_" if len(segment) == 1 else "",
        )
