"""Evaluation of arbitrary table items at given estimates, independent of the model's $TABLE records."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from nmpy.data.dataset import Dataset
from nmpy.model.ir.nodes import Assign, Symbol, SymbolKind
from nmpy.model.kinetics.compartments import ErrorCalls
from nmpy.model.methods import Method
from nmpy.model.problem import Problem
from nmpy.model.steps import (
    RESIDUAL_ITEMS,
    Estimation,
    Likelihood,
    OutputItem,
    OutputItemKind,
)
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.estimation import EstimationResult, IndividualEstimates
from nmpy.results.parameters import Estimates
from nmpy.workflow.diagnostics.code_patterns import find_assignments

_F_FLAG = "F_FLAG"


def evaluate_population(
    problem: Problem,
    data: Dataset,
    estimates: Estimates,
    items: Iterable[str | OutputItem],
    threads: int | None,
) -> pd.DataFrame:
    """Return `items` on every record at ETA = 0. Column `is likelihood` marks where Y is a likelihood."""
    return _evaluate_items(problem, None, data, estimates, items, threads)[0]


def evaluate_individuals(
    problem: Problem,
    data: Dataset,
    estimates: Estimates,
    items: Iterable[str | OutputItem],
    threads: int | None,
    stored_individuals: tuple[IndividualEstimates, ...] = (),
) -> tuple[pd.DataFrame, EstimationResult]:
    """Like `evaluate_population`, at each subject's conditional mode, for any estimation method.

    `stored_individuals`, those of the fit to the observations in `data`, start the mode searches.
    """
    step = replace(problem.estimations[-1], fnleta=1)
    if not problem.single_subject:
        step = replace(step, method=Method.CONDITIONAL, laplace=step.laplace or _has_likelihoods(problem))
    frame, results = _evaluate_items(problem, step, data, estimates, items, threads, stored_individuals)
    return frame, results[0]


def has_predictions(problem: Problem) -> bool:
    """Return False if Y is a likelihood on every record."""
    return all(step.likelihood is Likelihood.PREDICTION for step in problem.estimations[-1:])


def _has_likelihoods(problem: Problem) -> bool:
    return bool(find_assignments(problem.code, _F_FLAG)) or not has_predictions(problem)


def _evaluate_items(
    problem: Problem,
    step: Estimation | None,
    data: Dataset,
    estimates: Estimates,
    items: Iterable[str | OutputItem],
    threads: int | None,
    stored_individuals: tuple[IndividualEstimates, ...] = (),
) -> tuple[pd.DataFrame, tuple[EstimationResult, ...]]:
    flags = [_F_FLAG] if find_assignments(problem.code, _F_FLAG) else []
    with BoundModel(_enable_all_predictions(problem), data, threads) as model:
        subproblem = model.predict(
            estimates, map(_make_output_item, [*items, *flags]), step, stored_individuals
        )
    frame = pd.DataFrame(dict(subproblem.columns), index=np.arange(len(data.values)))
    frame["is likelihood"] = frame.pop(_F_FLAG) != 0 if flags else not has_predictions(problem)
    return frame, subproblem.estimations


def _make_output_item(item: str | OutputItem) -> OutputItem:
    if isinstance(item, OutputItem):
        return item
    return OutputItem(OutputItemKind.RESIDUAL if item in RESIDUAL_ITEMS else OutputItemKind.VARIABLE, item)


def _enable_all_predictions(problem: Problem) -> Problem:
    """Compute Y on every record, and set MDVRES so that only censored records lose their residuals."""
    code, kinetics = problem.code, problem.kinetics
    if find_assignments(code, _F_FLAG) and not find_assignments(code, "MDVRES"):
        mdvres_assignment = Assign(
            Symbol(SymbolKind.VARIABLE, "MDVRES"), Symbol(SymbolKind.VARIABLE, _F_FLAG)
        )
        code = replace(code, error=(*code.error, mdvres_assignment))
    if kinetics and kinetics.error_calls is ErrorCalls.OBSERVATIONS:
        kinetics = replace(kinetics, error_calls=ErrorCalls.EVERY_EVENT)
    return replace(problem, code=code, kinetics=kinetics)


def has_residual(columns: pd.DataFrame, observed: pd.Series) -> pd.Series:
    """Return a mask of the records with a residual. RES is zero where there is none, as with MDVRES."""
    return ~columns["is likelihood"] & ((columns["RES"] != 0) | (columns["PRED"] == observed))
