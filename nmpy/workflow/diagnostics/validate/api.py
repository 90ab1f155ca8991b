"""The `validate` workflow: external validation of a fitted model without re-estimation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.data import read_dataset
from nmpy.data.dataset import Dataset
from nmpy.data.exclusion import drop_excluded_records
from nmpy.model.steps import OutputItem, OutputItemKind
from nmpy.workflow.common.fitted_model import FittedModel, load_fitted_model
from nmpy.workflow.common.plots.figure import FigureSpec, Panel, paginate_panels
from nmpy.workflow.common.plots.panels import (
    GREY,
    ORANGE,
    label_axes,
    plot_by_covariate,
    plot_observed_vs_predicted,
    plot_points,
)
from nmpy.workflow.common.result import ProgressCallback, ResultSection, WorkflowResult, format_cell
from nmpy.workflow.diagnostics.endpoints import apply_inverse_transform
from nmpy.workflow.diagnostics.evaluation import (
    evaluate_individuals,
    evaluate_population,
    has_predictions,
    has_residual,
)
from nmpy.workflow.diagnostics.records import AnnotatedRecords, annotate_records
from nmpy.workflow.diagnostics.validate.statistics import (
    estimate_clustered_mean,
    estimate_clustered_sd,
    summarise_prediction_errors,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAND_HALF_WIDTH = 2  # standard deviations
_PLOTTED_SUBJECT_COUNT = 12
_SIGNIFICANCE_LEVEL = 0.05
_MEAN_COLUMNS = ["mean WRES", "95% low", "95% high", "p"]
_SD_COLUMNS = ["SD of WRES", "SD 95% low", "SD 95% high", "SD p"]
_DV_SCALE_COLUMNS = ["DV", "PRED", "low", "high", "feedback"]


def validate(
    control: str | PathLike[str],
    data: str | PathLike[str] | pd.DataFrame,
    *,
    endpoint: str | None = None,
    dv_scale: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> WorkflowResult:
    """Predict `data`, which are read with the model's $INPUT and $DATA options, without refitting."""
    fitted = load_fitted_model(Path(control))
    problem = fitted.problem
    if problem.single_subject or problem.subpopulation_count or not has_predictions(problem):
        raise InputError(
            Diagnostic("validation is not supported for single-subject, $MIX or likelihood models")
        )
    records = annotate_records(problem, _read_validation_data(fitted, data), endpoint, dv_scale)
    rows = _compute_population_predictions(fitted, records, threads)
    rows["feedback"] = _compute_feedback_predictions(fitted, records, threads, progress)
    rows = apply_inverse_transform(rows, _DV_SCALE_COLUMNS)

    notices = [str(notice) for notice in (*fitted.notices, *records.data.notices)]
    notices += [
        f"{cause} drops {count} rows"
        for cause, count in records.data.dropped.items()
        if count and "(" in cause
    ]
    if omitted_count := records.data.observed.sum() - len(rows):
        notices.append(f"{omitted_count} censored or other observations have no residual, and are not scored")
    tests = _test_weighted_residuals(records, rows)
    summary = {"Data": f"{Path(records.data.file).name}: {records.size_description}"}
    summary["Scale"] = records.describe_endpoints(rows, _describe_scale)
    for test in tests.to_dict("records"):
        for title, columns, expected in (("Mean WRES", _MEAN_COLUMNS, 0), ("SD of WRES", _SD_COLUMNS, 1)):
            value, low, high, p = (format_cell(test[name]) for name in columns)
            name = f"{title} ({test['endpoint']})"
            summary[name] = f"{value} (95% interval {low} to {high}), p = {p}" if p else value
            if test[columns[-1]] < _SIGNIFICANCE_LEVEL:
                notices.append(f"{name} is {value}, but {expected} is expected if the model holds (p = {p})")
    title = f"Validation of {fitted.path.name}"
    csv_only_tables = {
        "predictions": rows[[*records.key_columns, *_DV_SCALE_COLUMNS, "WRES"]].reset_index(drop=True)
    }
    sections = list(_build_sections(records, rows, tests))
    return WorkflowResult(
        title, fitted.path.with_suffix(".validate.html"), summary, notices, sections, csv_only_tables
    )


def _describe_scale(scale: str) -> str:
    return "that of DV" if scale == "linear" else f"transformed back from {scale}(DV)"


def _read_validation_data(fitted: FittedModel, data: str | PathLike[str] | pd.DataFrame) -> Dataset:
    problem = fitted.problem
    frame, file = (data, "data frame") if isinstance(data, pd.DataFrame) else (None, str(data))
    if frame is None and not Path(file).is_file():
        raise InputError(Diagnostic(f"there is no data file {file}"))
    spec = replace(problem.data, file=file, reused=False, record_count=None, record_label=None, replicates=1)
    return drop_excluded_records(
        read_dataset(problem.input, spec, problem.data_requirements, Path(), frame=frame)
    )


def _compute_population_predictions(
    fitted: FittedModel, records: AnnotatedRecords, threads: int | None
) -> pd.DataFrame:
    """Return the observations with residuals, plus PRED, WRES and the band from g′Ωg + h′Σh at ETA = 0."""
    estimates = fitted.estimates
    matrices = {"G": estimates.omega, "H": estimates.sigma}
    derivative_items = {
        name: [OutputItem(OutputItemKind.DERIVATIVE, name, (index + 1,)) for index in range(len(matrix))]
        for name, matrix in matrices.items()
    }
    items: list[str | OutputItem] = ["PRED", "RES", *derivative_items["G"], *derivative_items["H"]]
    columns = evaluate_population(fitted.problem, records.data, estimates, items, threads)
    # WRES depends on INTERACTION, so it comes from the fit's own step, as in the run's tables.
    is_fitted_data = np.array_equal(records.data.values, fitted.data.values, equal_nan=True)
    stored = fitted.result.conditional_individuals if is_fitted_data else ()
    residuals, _ = evaluate_individuals(fitted.problem, records.data, estimates, ["WRES"], threads, stored)
    columns["WRES"] = residuals["WRES"]
    variance = np.zeros(len(columns))
    for name, matrix in matrices.items():
        gradients = columns[[item.key for item in derivative_items[name]]].to_numpy(float)
        variance += (gradients @ matrix * gradients).sum(axis=1)
    half_width, predicted = _BAND_HALF_WIDTH * np.sqrt(variance), columns["PRED"]
    rows = records.frame.assign(
        PRED=predicted, WRES=columns["WRES"], low=predicted - half_width, high=predicted + half_width
    )
    is_scored = has_residual(columns, rows["DV"]) & records.data.observed
    if not is_scored.any():
        raise InputError(Diagnostic(f"no observation in {records.data.file} has a residual"))
    return rows[is_scored]


def _compute_feedback_predictions(
    fitted: FittedModel, records: AnnotatedRecords, threads: int | None, progress: ProgressCallback | None
) -> pd.Series:
    """Predict each observation from the subject's earlier ones; NaN at the first visit."""
    frame, data = records.frame, records.data
    times = records.observations[[name for name in ("occasion", "TIME") if name in frame]]
    is_new_visit = (
        times.diff().ne(0).any(axis=1) | ("TIME" not in frame) | records.observations["subject"].diff().ne(0)
    )
    # A record's visit is that of the subject's next observation, or NaN after the last.
    visits = (
        is_new_visit.groupby(frame["subject"]).cumsum().reindex(frame.index).groupby(frame["subject"]).bfill()
    )
    last_visits = visits.groupby(frame["subject"]).transform("max")
    predictions, visit_count = np.full(len(frame), np.nan), int(visits.max())
    for visit in range(2, visit_count + 1):
        indices = np.flatnonzero((visits <= visit) & (last_visits >= visit))
        is_current_visit = visits.to_numpy()[indices] == visit
        history = replace(data.select_rows(indices), observed=data.observed[indices] & ~is_current_visit)
        columns, _ = evaluate_individuals(fitted.problem, history, fitted.estimates, ["CIPRED"], threads)
        predictions[indices[is_current_visit]] = columns["CIPRED"][is_current_visit]
        if progress:
            progress(visit, visit_count)
    return pd.Series(predictions)


def _test_weighted_residuals(records: AnnotatedRecords, rows: pd.DataFrame) -> pd.DataFrame:
    tests = []
    for suffix, group in records.group_by_endpoint(rows):
        mean = estimate_clustered_mean(group["WRES"], group["subject"])
        coverage = 100 * group["DV"].between(group["low"], group["high"]).mean()
        sd, *sd_test = estimate_clustered_sd(group["WRES"], group["subject"])
        counts = group["subject"].nunique(), len(group)
        tests.append([suffix.lstrip(", ") or "all", *counts, *mean, sd, coverage, *sd_test])
    names = [*_MEAN_COLUMNS, _SD_COLUMNS[0], "within 2 SD (%)", *_SD_COLUMNS[1:]]
    return pd.DataFrame(tests, columns=["endpoint", "subjects", "observations", *names])


def _build_sections(
    records: AnnotatedRecords, rows: pd.DataFrame, tests: pd.DataFrame
) -> Iterator[ResultSection]:
    errors = [
        {"endpoint": suffix.lstrip(", ") or "all", "prediction": kind, **measure}
        for suffix, group in records.group_by_endpoint(rows)
        for kind, column in (("population", "PRED"), ("feedback", "feedback"))
        for measure in summarise_prediction_errors(group[column], group["DV"], group["subject"])
    ]
    text = (
        "An error is the prediction minus the observation. A feedback prediction uses the subject's earlier "
        "observations, so the first have none. The intervals take subjects as the independent units."
    )
    yield ResultSection("Bias and precision", text, {"errors": pd.DataFrame(errors)})
    text = "If the model holds, WRES has a mean near 0 and an SD near 1, and about 95% lie within 2 SD."
    yield ResultSection("Weighted residuals", text, {"residuals": tests})
    for suffix, group in records.group_by_endpoint(rows):
        yield ResultSection(f"Predictions{suffix}", figure_specs=list(_build_figures(records, group, suffix)))


def _build_figures(records: AnnotatedRecords, rows: pd.DataFrame, suffix: str) -> Iterator[FigureSpec]:
    kinds = {"PRED": "Population prediction", "feedback": "Feedback prediction"}
    panels: list[Panel] = [
        partial(
            plot_observed_vs_predicted,
            predicted=rows[column].rename(kind),
            observed=rows["DV"].rename("Observed"),
        )
        for column, kind in kinds.items()
        if rows[column].count()
    ]
    yield FigureSpec(
        f"predictions{suffix}", "The grey line is identity, and the orange one a smoother.", panels, 2, 4
    )
    predictors = [
        rows["PRED"],
        *(rows[time] for time in records.time_columns),
        *records.select_varying_covariates(rows),
    ]
    panels = [partial(plot_by_covariate, x=x, y=rows["WRES"]) for x in predictors]
    yield from paginate_panels(
        f"covariates{suffix}", "A trend in WRES shows where the model fails in these data.", panels
    )
    subjects = rows["subject"].unique()
    plotted_subjects = subjects[
        np.unique(np.linspace(0, len(subjects) - 1, _PLOTTED_SUBJECT_COUNT).round().astype(int))
    ]
    panels = [partial(_plot_subject, rows=rows[rows["subject"] == subject]) for subject in plotted_subjects]
    caption = (
        f"{len(plotted_subjects)} of {len(subjects)} subjects, evenly spaced. Dots are observations, "
        "grey bars the population prediction ± 2 SD, and orange crosses the feedback predictions."
    )
    yield FigureSpec(f"subjects{suffix}", caption, panels, 3, 2.2)


def _plot_subject(axes: Axes, rows: pd.DataFrame) -> None:
    x = rows.get("TIME", pd.Series(np.arange(len(rows)) + 1, rows.index, name="Observation"))
    axes.vlines(x, rows["low"], rows["high"], color=GREY, alpha=0.25, linewidth=5)
    axes.plot(x, rows["PRED"], "_", color=GREY, markersize=7)
    axes.plot(x, rows["feedback"], "x", color=ORANGE, markersize=6)
    plot_points(axes, x, rows["DV"])
    label_axes(axes, x.name, "Observed", f"ID {format_cell(rows['ID'].iloc[0])}")
