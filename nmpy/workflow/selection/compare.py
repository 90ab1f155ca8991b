"""The `compare` workflow: fit criteria and likelihood-ratio tests of finished runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError, NmpyError
from nmpy.data.dataset import Dataset
from nmpy.model.ir.tree import iter_assignments
from nmpy.results import dataframes
from nmpy.results.parameters import collect_parameter_labels
from nmpy.workflow.common.fitted_model import FittedModel, load_fitted_model
from nmpy.workflow.common.inputs import get_fit_termination
from nmpy.workflow.common.plots.figure import FONT_SIZE, FigureSpec
from nmpy.workflow.common.refits import ACCEPTED_STATUSES
from nmpy.workflow.common.result import ResultSection, WorkflowResult
from nmpy.workflow.selection.likelihood_ratio import compute_p_value, count_estimated_parameters
from nmpy.workflow.selection.nesting import find_nesting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AGAINST_CHOICES = ("previous", "first")
_CRITERIA = ("ofv", "aic", "bic")
_COLUMNS = "status ofv parameters aic bic against delta_ofv df p delta_aic delta_bic note"
_OFV_TOLERANCE = 0.1


def compare(*controls: str | PathLike[str], against: str = "previous") -> WorkflowResult:
    """Compare the finished runs of control streams, by nmpy or NONMEM. The tables are `fits` and `estimates`.

    Each run is tested `against` the "previous" one or the "first".
    """
    if against not in AGAINST_CHOICES:
        raise InputError(Diagnostic(f"against must be {' or '.join(AGAINST_CHOICES)}, not {against}"))
    paths = [Path(control) for control in controls]
    if len({path.resolve() for path in paths}) < max(len(paths), 2):
        raise InputError(Diagnostic("compare needs two or more control streams, each named once"))
    stems = [path.stem for path in paths]
    names = stems if len(set(stems)) == len(stems) else list(map(str, paths))
    runs = {name: load_fitted_model(path) for name, path in zip(names, paths, strict=True)}
    rows = {name: _summarise_fit(run) | {"against": "", "note": ""} for name, run in runs.items()}
    for index, name in enumerate(names[1:]):
        other = names[index if against == "previous" else 0]
        rows[name] |= {"against": other, **_compare_fits(runs[other], runs[name])}
    fits = pd.DataFrame(list(rows.values()), pd.Index(names, name="run"), _COLUMNS.split())
    notices = [f"{name}: {notice}" for name, run in runs.items() for notice in run.notices]
    tested = fits.dropna(subset="delta_ofv")
    panels = [partial(_plot_criterion_changes, tested, criterion) for criterion in _CRITERIA]
    figure_spec = FigureSpec(
        "changes", "Each run minus the one it is compared with. Lower is better.", panels
    )
    sections = [
        ResultSection(
            "Fits", "BIC counts observations.", {"fits": fits}, [figure_spec] if len(tested) else []
        ),
        ResultSection(
            "Estimates", "OMEGA and SIGMA are variances; RSE is in %.", {"estimates": _join_estimates(runs)}
        ),
    ]
    return WorkflowResult(
        f"Comparison of {', '.join(names)}", paths[0].with_suffix(".compare.html"), {}, notices, sections
    )


def _compute_criteria(run: FittedModel) -> dict[str, float]:
    parameter_count, ofv = count_estimated_parameters(run.problem), run.result.objective
    likelihood = ofv if run.problem.estimations[-1].method.spec.has_likelihood_objective else math.nan
    penalty = math.log(run.data.observed.sum())
    return {
        "ofv": ofv,
        "parameters": parameter_count,
        "aic": likelihood + 2 * parameter_count,
        "bic": likelihood + penalty * parameter_count,
    }


def _summarise_fit(run: FittedModel) -> dict[str, object]:
    return {"status": get_fit_termination(run).status.description, **_compute_criteria(run)}


def _compare_fits(old: FittedModel, new: FittedModel) -> dict[str, object]:
    if reason := next(_list_incompatibilities(old, new), None):
        return {"note": f"not compared: {reason}"}
    old_criteria, new_criteria = _compute_criteria(old), _compute_criteria(new)
    changes = {f"delta_{name}": new_criteria[name] - old_criteria[name] for name in _CRITERIA}
    p_value, warnings = _run_likelihood_ratio_test(
        *sorted((old, new), key=lambda run: count_estimated_parameters(run.problem))
    )
    return {
        **changes,
        "df": new_criteria["parameters"] - old_criteria["parameters"],
        "p": p_value,
        "note": "; ".join(warnings),
    }


def _list_incompatibilities(old: FittedModel, new: FittedModel) -> Iterator[str]:
    """Yield the reasons why the two OFVs are not comparable."""
    old_step, new_step = old.problem.estimations[-1], new.problem.estimations[-1]
    if not (old_step.method.spec.has_likelihood_objective and new_step.method.spec.has_likelihood_objective):
        yield "SAEM's objective is not a likelihood; follow it with METHOD=IMP EONLY=1"
    if (old_step.method, old_step.laplace, old_step.interaction) != (
        new_step.method,
        new_step.laplace,
        new_step.interaction,
    ):
        yield f"the methods differ ({old_step.title}; {new_step.title})"
    if _get_ofv_constant_key(old) != _get_ofv_constant_key(new):
        yield "the objectives omit different constants (LNTWOPI, LIKELIHOOD or F_FLAG)"
    if (None if old_step.no_prior else old.problem.prior) != (
        None if new_step.no_prior else new.problem.prior
    ):
        yield "the priors differ"
    new_inputs = _extract_likelihood_inputs(new.data)
    for name, values in _extract_likelihood_inputs(old.data).items():
        if name in new_inputs and not np.array_equal(values, new_inputs[name]):
            yield f"the data differ in their {name}"


def _get_ofv_constant_key(run: FittedModel) -> tuple[object, ...]:
    step = run.problem.estimations[-1]
    has_f_flag = any(
        assignment.target.name == "F_FLAG" for assignment in iter_assignments(run.problem.code.error)
    )
    return step.log_two_pi, step.likelihood, has_f_flag


def _extract_likelihood_inputs(data: Dataset) -> dict[str, Array]:
    """Return the data that must be equal in compared runs. Other items and no-op records may differ."""
    counts = np.add.reduceat(data.observed.astype(float), data.starts[:-1])
    inputs = {"observations": data.get_column("DV")[data.observed], "subjects": counts[counts > 0]}
    if events := data.events:
        doses = np.column_stack([events.time, events.amount, events.additional, events.interval])
        inputs |= {"sampling times": events.time[data.observed], "doses": doses[events.amount != 0]}
    return inputs


def _run_likelihood_ratio_test(reduced: FittedModel, full: FittedModel) -> tuple[float, list[str]]:
    """Return the p-value, or NaN if the test does not apply, and warnings about it."""
    degrees_of_freedom = count_estimated_parameters(full.problem) - count_estimated_parameters(
        reduced.problem
    )
    if not all(any(step.is_search for step in run.problem.estimations) for run in (reduced, full)):
        return math.nan, ["no p: a run was only evaluated"]
    if not degrees_of_freedom:
        return math.nan, ["no p: the models have equally many parameters"]
    try:
        nesting = find_nesting(reduced, full)
    except NmpyError as error:
        return math.nan, [f"no p: nesting cannot be checked: {error.diagnostics[0].message}"]
    if not nesting:
        return math.nan, ["no p: neither model was found to be a special case of the other"]
    ofv_decrease = reduced.result.objective - full.result.objective
    warnings = [f"{name} is tested at zero, so p is too large" for name in nesting.variances_at_zero]
    warnings += [f"{name} is tested at its bound, so p is approximate" for name in nesting.thetas_at_bound]
    warnings += [
        f"{run.path.stem} did not converge"
        for run in (reduced, full)
        if get_fit_termination(run).status not in ACCEPTED_STATUSES
    ]
    if ofv_decrease < -_OFV_TOLERANCE:
        warnings.append("the larger model fits worse, so its search missed the minimum")
    return compute_p_value(ofv_decrease, degrees_of_freedom), warnings


def _join_estimates(runs: dict[str, FittedModel]) -> pd.DataFrame:
    """Match rows by parameter type and label, or by number if the label is missing or not unique."""
    columns: dict[str, pd.Series[float]] = {}
    for name, run in runs.items():
        table = dataframes.tabulate_estimates(run.result, collect_parameter_labels(run.problem))
        keys = table.index.str[:5] + " " + pd.Index(table["label"])
        table.index = keys.where(
            (table["label"] != "").to_numpy() & ~keys.duplicated(keep=False), table.index
        )
        columns |= {name: table["estimate"], f"{name} RSE": table["rse"]}
    joined = pd.concat(columns, axis=1).dropna(axis=1, how="all").rename_axis("parameter")
    return joined.iloc[
        np.argsort([("THETA", "OMEGA", "SIGMA").index(key[:5]) for key in joined.index], stable=True)
    ]


def _plot_criterion_changes(tested: pd.DataFrame, criterion: str, axes: Axes) -> None:
    axes.bar(range(len(tested)), tested[f"delta_{criterion}"], color="lightsteelblue")
    axes.axhline(0, color="black", linewidth=1)
    axes.set_xticks(range(len(tested)), list(tested.index), parse_math=False)
    axes.set_ylabel(f"Change of {criterion.upper()}", size=FONT_SIZE)
