"""The `report` workflow: goodness-of-fit diagnostics of one fitted model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.ir.nodes import SymbolKind
from nmpy.model.methods import Method
from nmpy.results.estimation import EstimationResult
from nmpy.results.parameters import collect_parameter_labels
from nmpy.workflow.common.fitted_model import FittedModel, load_fitted_model
from nmpy.workflow.common.inputs import get_fit_termination
from nmpy.workflow.common.plots.figure import FigureSpec, Panel, paginate_panels
from nmpy.workflow.common.plots.panels import plot_by_covariate, plot_histogram, plot_normal_quantiles
from nmpy.workflow.common.result import ResultSection, WorkflowResult
from nmpy.workflow.diagnostics import code_patterns
from nmpy.workflow.diagnostics.evaluation import (
    evaluate_individuals,
    evaluate_population,
    has_predictions,
    has_residual,
)
from nmpy.workflow.diagnostics.records import AnnotatedRecords, annotate_records
from nmpy.workflow.diagnostics.report.parameters import (
    build_parameter_section,
    build_search_section,
    list_fit_warnings,
)
from nmpy.workflow.diagnostics.report.plots import build_profile_figures, build_residual_figures

_MAX_SUBJECT_COUNT = 1200
_INDIVIDUAL_COLUMN_NAMES = {"CIPRED": "IPRED", "CIWRESI": "IWRES"}


def report(
    control: str | PathLike[str],
    *,
    subjects: int = 12,
    seed: int | None = None,
    endpoint: str | None = None,
    threads: int | None = None,
) -> WorkflowResult:
    """Diagnose a finished run. `subjects` is the number of individual fits to plot; `seed` is for NPDE."""
    if not 0 <= subjects <= _MAX_SUBJECT_COUNT:
        raise InputError(Diagnostic(f"subjects must be from 0 to {_MAX_SUBJECT_COUNT}, not {subjects}"))
    fitted = load_fitted_model(Path(control))
    records = annotate_records(fitted.problem, fitted.data, endpoint)
    residual_name = "WRES" if fitted.problem.estimations[-1].method is Method.FO else "CWRES"
    rows, evaluation, residual_notices = _compute_residuals(fitted, records, residual_name, seed, threads)
    etas = _tabulate_etas(fitted, records, evaluation)

    sections = [build_parameter_section(fitted, evaluation)]
    for suffix, group in records.group_by_endpoint(rows):
        residual_figures = [*build_residual_figures(records, group, residual_name, suffix)]
        sections.append(ResultSection(f"Residuals{suffix}", figure_specs=residual_figures))
        sections.append(
            ResultSection(
                f"Profiles{suffix}",
                figure_specs=[*build_profile_figures(fitted, records, group, suffix, subjects)],
            )
        )
    sections += [
        ResultSection("ETAs", figure_specs=[*_build_eta_figures(fitted, records, etas, threads)]),
        build_search_section(fitted),
    ]

    notices = [
        *map(str, fitted.notices),
        *list_fit_warnings(fitted, sections[0].tables["parameters"]),
        *residual_notices,
    ]
    notices += [str(notice) for notice in (*fitted.problem.notices, *fitted.data.notices)]
    columns = [*records.key_columns, "DV", "PRED", "IPRED", "RES", residual_name, "IWRES", "NPDE"]
    csv_only_tables = {
        "observations": rows.reindex(columns=columns),
        "etas": etas.assign(ID=_select_first_observations(records)["ID"])[["ID", *etas]],
    }
    return WorkflowResult(
        f"Report of {fitted.path.name}",
        fitted.path.with_suffix(".html"),
        _build_summary(fitted, records),
        notices,
        [section for section in sections if section.tables or section.figure_specs],
        {name: table.reset_index(drop=True) for name, table in csv_only_tables.items()},
    )


def _build_summary(fitted: FittedModel, records: AnnotatedRecords) -> dict[str, str]:
    result = fitted.result
    return {
        "Problem": fitted.problem.title,
        "Data": f"{Path(fitted.data.file).name}: {records.size_description}",
        "Method": f"{result.method}, by {fitted.run.program}",
        "Status": get_fit_termination(fitted).status.description,
        "OFV": f"{result.objective:.3f}",
    }


def _compute_residuals(
    fitted: FittedModel, records: AnnotatedRecords, residual_name: str, seed: int | None, threads: int | None
) -> tuple[pd.DataFrame, EstimationResult, list[str]]:
    """Return the observations that have residuals, the evaluation result, and notices of omitted values."""
    problem, notices = fitted.problem, []
    if seed is not None:
        problem = replace(problem, residual_options=replace(problem.residual_options, seed=seed))
    items = [
        "PRED",
        "RES",
        *([residual_name, "NPDE", *_INDIVIDUAL_COLUMN_NAMES] if has_predictions(problem) else []),
    ]
    with np.errstate(over="ignore", invalid="ignore"):  # simulated values may overflow; see the notice below
        columns, result = evaluate_individuals(
            problem, fitted.data, fitted.estimates, items, threads, fitted.result.conditional_individuals
        )
    rows = records.frame.assign(**columns.rename(columns=_INDIVIDUAL_COLUMN_NAMES))
    rows = rows[fitted.data.observed & has_residual(columns, rows["DV"])]
    if omitted_count := fitted.data.observed.sum() - len(rows):
        notices.append(
            f"{omitted_count} observations have no residual, as where Y is a likelihood, and are omitted; "
            "if they are censored, the residuals near the limit are biased upwards"
        )
    if len(rows) and (missing_npde_count := rows["NPDE"].isna().sum()):
        notices.append(
            f"{missing_npde_count} observations have no NPDE, since simulated values were not finite"
        )
    return rows, result, notices


def _select_first_observations(records: AnnotatedRecords) -> pd.DataFrame:
    """Return each subject's first observation, indexed by subject, with its row index as `record`."""
    return records.observations.drop_duplicates("subject").reset_index(names="record").set_index("subject")


def _tabulate_etas(
    fitted: FittedModel, records: AnnotatedRecords, evaluation: EstimationResult
) -> pd.DataFrame:
    """Return the ETAs with a non-zero variance, for each subject with observations."""
    subjects = _select_first_observations(records).index
    if not evaluation.individuals:
        return pd.DataFrame(index=subjects)
    varying = np.flatnonzero(fitted.estimates.omega.diagonal())
    return pd.DataFrame(
        evaluation.individuals.etas[subjects][:, varying], subjects, [f"ETA({n + 1})" for n in varying]
    )


def _build_eta_figures(
    fitted: FittedModel, records: AnnotatedRecords, etas: pd.DataFrame, threads: int | None
) -> Iterator[FigureSpec]:
    first_rows, code, labels = (
        _select_first_observations(records),
        fitted.problem.code,
        collect_parameter_labels(fitted.problem),
    )
    eta_indices = dict(
        zip(etas.columns, np.flatnonzero(fitted.estimates.omega.diagonal()).tolist(), strict=False)
    )
    targets = {
        name: [
            statement.target
            for statement in code_patterns.find_uses(
                code, code_patterns.make_random_effect_symbol(SymbolKind.ETA, eta_index + 1)
            )
        ]
        for name, eta_index in eta_indices.items()
    }
    variables = {
        name: sorted({symbol.name for symbol in group if not symbol.indices} - {"Y"})
        for name, group in targets.items()
    }
    required_variables = sorted({variable for group in variables.values() for variable in group})
    values = evaluate_population(fitted.problem, fitted.data, fitted.estimates, required_variables, threads)
    values = values.loc[first_rows["record"]].set_axis(first_rows.index)
    covariates = records.known_covariates.loc[first_rows["record"]].set_axis(first_rows.index)
    for name, eta_index in eta_indices.items():
        # An ETA that affects none of a subject's records, as for an absent occasion, is exactly 0.
        eta = (
            etas[name]
            .where(etas[name] != 0)
            .rename(f"{name} {labels.get(f'OMEGA({eta_index + 1},{eta_index + 1})', '')}")
        )
        if not eta.count():
            continue
        eta_sd = float(np.sqrt(fitted.estimates.omega[eta_index, eta_index]))
        predictors = [values[variable].rename(f"Typical {variable}") for variable in variables[name]]
        predictors += [covariates[label] for label in records.covariates]
        panels: list[Panel] = [
            partial(plot_histogram, values=eta, count_label="Subjects", normal_sd=eta_sd),
            partial(plot_normal_quantiles, values=eta, normal_sd=eta_sd),
            *(partial(plot_by_covariate, x=x, y=eta) for x in predictors if x.nunique() > 1),
        ]
        caption = (
            f"{name} against the model's normal distribution, and against values at the first observation."
        )
        yield from paginate_panels(name, caption, panels, 3, 2.3)
