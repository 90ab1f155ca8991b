"""The report's parameter table, warnings about the fit, and iteration history."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.model.ir.nodes import SymbolKind
from nmpy.model.problem import Problem
from nmpy.results import dataframes
from nmpy.results.derived import compute_correlation_eigenvalues, compute_correlation_matrix
from nmpy.results.estimation import EstimationResult, Status
from nmpy.results.parameters import collect_parameter_labels
from nmpy.workflow.common.fitted_model import FittedModel
from nmpy.workflow.common.inputs import get_fit_termination
from nmpy.workflow.common.plots.figure import paginate_panels
from nmpy.workflow.common.plots.panels import BLUE, label_axes
from nmpy.workflow.common.result import ResultSection
from nmpy.workflow.diagnostics.code_patterns import (
    RandomEffectForm,
    classify_random_effect,
    make_random_effect_symbol,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NORMAL_QUANTILE_975 = 1.959963984540054
_MAX_SHRINKAGE, _MAX_CORRELATION, _MAX_CONDITION_NUMBER = 30, 0.95, 1000
_VARIANCE_COLUMNS = ["scale", "SD", "CV (%)", "correlation"]
_TABLE_DESCRIPTION = (
    "The estimate, SE, RSE and interval (± 1.96 SE) are on the stated scale. CV is √(exp(ω²) − 1) for an "
    "exponential ETA, and the SD for other effects in proportion; it is empty where the code has neither "
    "form. Shrinkage is on the scale of SDs."
)


def build_parameter_section(fitted: FittedModel, evaluation: EstimationResult) -> ResultSection:
    """Tabulate the estimates. `evaluation` supplies the shrinkage if the run has none, as under FO."""
    result = replace(fitted.result, shrinkage=fitted.result.shrinkage or evaluation.shrinkage)
    estimates = dataframes.tabulate_estimates(result, collect_parameter_labels(fitted.problem))
    variances = pd.DataFrame.from_dict(
        dict(_describe_variances(fitted)), orient="index", columns=_VARIANCE_COLUMNS
    )
    estimates = estimates.loc[
        [name for name in estimates.index if name.startswith("THETA") or name in variances.index]
    ].join(variances)
    estimates = estimates.iloc[np.argsort(estimates.index.str.startswith("SIGMA"), kind="stable")]
    is_repeat = estimates.index.str.startswith(_list_repeated_rows(fitted.problem))
    constraints = np.select([is_repeat, estimates["fixed"].to_numpy(bool)], [", SAME", ", fixed"], "")
    table = pd.DataFrame(
        {
            "label": estimates["label"],
            "scale": estimates["scale"].fillna("as coded") + constraints,
            "estimate": estimates["estimate"],
            "SE": estimates["se"],
            "RSE (%)": estimates["rse"],
            "95% low": estimates["estimate"] - _NORMAL_QUANTILE_975 * estimates["se"],
            "95% high": estimates["estimate"] + _NORMAL_QUANTILE_975 * estimates["se"],
            **{name: estimates[name].astype(float) for name in _VARIANCE_COLUMNS[1:]},
            "shrinkage (%)": estimates["shrinkage"].where(estimates["estimate"] > 0),
        }
    )
    return ResultSection(
        "Parameters", _TABLE_DESCRIPTION, {"parameters": table.rename_axis("parameter").reset_index()}
    )


def _describe_variances(fitted: FittedModel) -> Iterator[tuple[str, tuple[str, float, float, float]]]:
    """Yield the name and the `_VARIANCE_COLUMNS` values of each element of OMEGA and SIGMA."""
    estimates = fitted.estimates
    for name, kind, matrix in (
        ("OMEGA", SymbolKind.ETA, estimates.omega),
        ("SIGMA", SymbolKind.EPS, estimates.sigma),
    ):
        sd_and_correlations = compute_correlation_matrix(matrix)
        for row, column in zip(*np.tril_indices(len(matrix)), strict=True):
            key, value = f"{name}({row + 1},{column + 1})", sd_and_correlations[row, column]
            if row != column:
                yield key, ("covariance", math.nan, math.nan, value)
                continue
            form = classify_random_effect(fitted.problem.code, make_random_effect_symbol(kind, int(row) + 1))
            # A residual error is fitted to first order, which makes an exponential one proportional.
            is_lognormal = (
                form is RandomEffectForm.EXPONENTIAL
                and kind is SymbolKind.ETA
                and not fitted.problem.single_subject
            )
            cv = np.sqrt(np.expm1(value**2)) if is_lognormal else value if form else math.nan
            yield key, ("variance", value, 100 * cv, math.nan)


def list_fit_warnings(fitted: FittedModel, parameters: pd.DataFrame) -> Iterator[str]:
    """Yield warnings about convergence, standard errors and the shrinkage in the table `parameters`."""
    termination, covariance = get_fit_termination(fitted), fitted.result.covariance
    if termination.status not in (Status.CONVERGED, Status.EVALUATED, Status.NOT_TESTED):
        details = ", ".join([termination.status.description, *termination.unconverged_parameters])
        yield f"the search did not converge: {details}"
    if termination.near_boundary:
        yield f"near a boundary: {', '.join(termination.near_boundary)}"
    if covariance is None or covariance.matrix is None:
        yield f"no standard errors: the covariance step {'failed' if covariance else 'did not run'}"
    else:
        if covariance.forced_definite:
            yield "unreliable standard errors: R had to be forced positive definite"
        yield from _list_collinearity_warnings(fitted, covariance.matrix)
    if high_shrinkage_names := list(
        parameters.loc[parameters["shrinkage (%)"] > _MAX_SHRINKAGE, "parameter"]
    ):
        names = ", ".join(high_shrinkage_names)
        yield f"shrinkage above {_MAX_SHRINKAGE}% can make individual estimates unreliable: {names}"


def _list_repeated_rows(problem: Problem) -> tuple[str, ...]:
    """Return the name prefixes of the rows in SAME blocks, such as "OMEGA(4,"."""
    return tuple(
        f"{name}({row + 1},"
        for name, blocks in (("OMEGA", problem.omegas), ("SIGMA", problem.sigmas))
        for block in blocks
        for row in range(block.start, block.start + block.size * block.same)
    )


def _list_collinearity_warnings(fitted: FittedModel, matrix: Array) -> Iterator[str]:
    """Check the estimated parameters, excluding the repeats in SAME blocks."""
    names = pd.Index(fitted.result.estimates.names)
    is_estimated = (matrix.diagonal() > 0) & ~names.str.startswith(_list_repeated_rows(fitted.problem))
    names, matrix = names[is_estimated], matrix[np.ix_(is_estimated, is_estimated)]
    if not (len(matrix) and np.isfinite(matrix).all()):  # a run without its .cov file has only variances
        return
    correlations = np.tril(compute_correlation_matrix(matrix), -1)
    for row, column in np.argwhere(np.abs(correlations) > _MAX_CORRELATION):
        yield f"{names[column]} and {names[row]} correlate at {correlations[row, column]:.3f}"
    eigenvalues = compute_correlation_eigenvalues(matrix)
    if eigenvalues[-1] > _MAX_CONDITION_NUMBER * eigenvalues[0]:
        yield f"the condition number of the estimates' correlations is above {_MAX_CONDITION_NUMBER}"


def build_search_section(fitted: FittedModel) -> ResultSection:
    """Plot the objective and each varying estimate against the iteration number."""
    history, labels = fitted.run.iterations, collect_parameter_labels(fitted.problem)
    text = "The iterations that the run recorded for its last step. PRINT=1 in $ESTIMATION records them all."
    varying_names = [name for name in ("OBJ", *history.columns[:-1]) if history[name].nunique() > 1]
    panels = [
        partial(_plot_iteration_history, values=history[name], title=labels.get(name, ""))
        for name in varying_names
    ]
    return ResultSection(
        "Search",
        text,
        figure_specs=paginate_panels("search", "The objective and each estimate.", panels, 4, 1.9),
    )


def _plot_iteration_history(axes: Axes, values: pd.Series, title: str) -> None:
    has_gaps = np.ptp(values.index) >= len(values)
    axes.plot(values.index, values, ".:" if has_gaps else "-", color=BLUE)
    axes.locator_params("x", integer=True)
    label_axes(axes, "Iteration", "", f"{values.name} {title}")
