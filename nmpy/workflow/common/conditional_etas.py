"""Conditional ETA estimates that a step did not store: FO writes zeros, and EM writes MU + ETA."""

import warnings
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError, NmpyError
from nmpy.data.dataset import Dataset
from nmpy.model.ir.nodes import Assign, iter_statements
from nmpy.model.methods import Method
from nmpy.model.problem import Problem
from nmpy.model.steps import OutputItem, OutputItemKind
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.estimation import EstimationResult
from nmpy.results.initial_estimates import validate_estimates
from nmpy.results.run import RunResult
from nmpy.workflow.common.fitted_model import load_problem
from nmpy.workflow.common.staleness import check_data_unchanged


def compute_etas(inputs: dict[int, tuple[Problem, Dataset]], run: RunResult) -> Array | None:
    """Return the ETAs of an in-process run, shape (subjects, ETAs), or None if the stored ones are valid.

    `inputs` maps problem numbers to problems and their data. On failure, warn and return NaN.
    """
    if not _is_first_order_without_etas(run.final):
        return None
    problem, data = inputs[run.estimated_problem.number]
    subproblem = next(
        candidate for candidate in reversed(run.estimated_problem.subproblems) if candidate.estimations
    )
    try:
        return _estimate_modes(problem, subproblem.simulated_data or data, run.final)
    except NmpyError as error:
        return _warn_unavailable(run, error)


def recover_etas(full_run: RunResult, run: RunResult) -> Array | None:
    """Like `compute_etas` for a run read from files; uses the listing's control stream and its data file."""
    individuals, listing = run.final.individuals, full_run.listing
    assert individuals and listing
    has_phis = individuals.mu_values is not None
    if not has_phis and not _is_first_order_without_etas(run.final):
        return None
    try:
        problem, data = load_problem(listing, run.control_text, run.estimated_problem.number)
        problem = problem.add_implied_evaluation()
        truncated_run = replace(full_run, problems=full_run.problems[: problem.number])
        for message in check_data_unchanged(listing, problem, data, truncated_run):
            warnings.warn(message, stacklevel=3)
        if has_phis:
            return individuals.etas - _compute_mu_values(problem, data, run.final)
        return _estimate_modes(problem, data, run.final)
    except NmpyError as error:
        table_etas = _read_table_etas(run) if run.final is full_run.final else None
        return _warn_unavailable(run, error) if table_etas is None else table_etas


def _is_first_order_without_etas(result: EstimationResult) -> bool:
    assert result.individuals
    is_first_order = result.method.startswith("First Order") and "Conditional" not in result.method
    return is_first_order and result.individuals.etas.size > 0 and not result.individuals.etas.any()


def _estimate_modes(problem: Problem, data: Dataset, result: EstimationResult) -> Array:
    """Return the posterior modes, as POSTHOC computes them."""
    if problem.single_subject:
        raise InputError(Diagnostic("the ETAs of single-subject data are residual errors"))
    steps = [step for step in problem.estimations if step.method is Method.FO]
    step = next((candidate for candidate in reversed(steps) if candidate.title == result.method), steps[-1])
    estimates = validate_estimates(problem, result.estimates, None)
    step = replace(step, posthoc=True, fnleta=1, likelihood=problem.estimations[-1].likelihood)
    individuals = BoundModel(problem, data).compute_objective(estimates, step).individuals
    assert individuals
    return individuals.etas


def _compute_mu_values(problem: Problem, data: Dataset, result: EstimationResult) -> Array:
    """Return MU_n on each subject's first record, or zero if the code does not assign MU_n."""
    code = iter_statements(problem.code.pk + problem.code.error)
    assigned = {statement.target.name for statement in code if isinstance(statement, Assign)}
    names = {index: name for index in range(problem.eta_count) if (name := f"MU_{index + 1}") in assigned}
    values = np.zeros((data.subject_count, problem.eta_count))
    if not names:
        return values
    if problem.subpopulation_count:
        raise InputError(Diagnostic("the .phi file has MU + ETA, and MU may depend on the subpopulation"))
    items = [OutputItem(OutputItemKind.VARIABLE, name) for name in names.values()]
    subproblem = BoundModel(problem, data).predict(validate_estimates(problem, result.estimates, None), items)
    for index, name in names.items():
        values[:, index] = subproblem.columns[name][data.starts[:-1]]
    return values


def _read_table_etas(run: RunResult) -> Array | None:
    """Return the ETAs from a table with ID and every ETA. All-zero ETAs (no POSTHOC) are ignored."""
    individuals = run.final.individuals
    assert individuals
    numbers = range(1, individuals.etas.shape[1] + 1)
    for name in run.tables:
        try:
            table = run.tables[name]
        except InputError:
            continue
        frame = table.loc[:, ~table.columns.duplicated()]
        labels = [f"ETA{n}" if f"ETA{n}" in frame else f"ET{n}" for n in numbers]
        if not {"ID", *labels} <= set(frame):
            continue
        first_rows = frame[frame["ID"].diff() != 0]
        etas = first_rows[labels].to_numpy()
        if np.array_equal(first_rows["ID"], individuals.ids) and etas.any():
            return etas
    return None


def _warn_unavailable(run: RunResult, error: NmpyError) -> Array:
    assert run.final.individuals
    warnings.warn(f"the ETAs of {run.name} are NaN, since they cannot be computed: {error}", stacklevel=4)
    return np.full(run.final.individuals.etas.shape, np.nan)
