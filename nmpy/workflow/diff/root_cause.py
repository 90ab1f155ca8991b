"""Inference of the root cause of a difference between two runs from the checks that fail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nmpy.results.parameters import Estimates
from nmpy.results.run import RunResult
from nmpy.workflow.diff.checks import CheckCategory, DiffCheck, DiffTolerances
from nmpy.workflow.diff.estimation import compute_rounding_error, is_monte_carlo_method

_MAX_MODE_FRACTION = 0.05  # of subjects; more differences are not attributed to local ETA modes
_INITIAL_OFV_TOLERANCE = 1e-5  # relative, since the OFV can be very large far from the optimum
_PRIMARY_CAUSES = {
    CheckCategory.FILES: "the files: a run's own files contradict each other",
    CheckCategory.DATA: "the data: the runs did not read the same records",
    CheckCategory.MODEL: "the model: the runs differ in their problems, finished steps, method or parameters",
}
_FALLBACK_CAUSES = {
    CheckCategory.ETAS: "the individual fits: many subjects' ETAs differ",
    CheckCategory.OFV: "the objective function, at the same estimates",
    CheckCategory.SUBJECT_OFVS: "the subjects' contributions to the objective function",
    CheckCategory.STATUS: "only the convergence status",
    CheckCategory.ERRORS: "the covariance step",
    CheckCategory.SHRINKAGE: "only the shrinkage",
    CheckCategory.TABLES: "only the tables",
}


@dataclass(frozen=True)
class RootCause:
    """The first stage at which two runs differ. The field names are keys of the JSON output."""

    kind: str  # a CheckCategory, or "predictions", "mode" or "search"
    text: str


def find_root_cause(
    differences: Sequence[DiffCheck], first: RunResult, second: RunResult, tolerances: DiffTolerances
) -> RootCause:
    """Return the most likely cause of `differences`, which must not be empty."""
    topics = {check.topic for check in differences}
    for topic, text in _PRIMARY_CAUSES.items():
        if topic in topics:
            return RootCause(topic, text)
    predictions_differ = any(check.name.endswith(": PRED") for check in differences)
    if not (CheckCategory.ESTIMATES in topics or predictions_differ) and (
        mode := _find_mode_difference(differences, first)
    ):
        return mode
    if CheckCategory.ESTIMATES in topics or (
        topics & {CheckCategory.OFV, CheckCategory.STATUS, CheckCategory.ETAS}
        and _has_different_final_estimates(first, second)
    ):
        return _classify_search_difference(first, second, tolerances)
    if predictions_differ:
        return RootCause("predictions", "the predictions: PRED differs though the estimates agree")
    return next(RootCause(topic, text) for topic, text in _FALLBACK_CAUSES.items() if topic in topics)


def _find_mode_difference(differences: Sequence[DiffCheck], run: RunResult) -> RootCause | None:
    subjects = sorted(
        {index for check in differences if check.topic is CheckCategory.ETAS for index in check.differing}
    )
    if not subjects or len(run.problems) > 1 or not (individuals := run.final.individuals):
        return None
    if len(subjects) > max(1, _MAX_MODE_FRACTION * len(individuals.ids)):
        return None
    ids = ", ".join(f"{subject_id:.14g}" for subject_id in individuals.ids[subjects])
    return RootCause("mode", f"the ETA mode of ID {ids}: the other subjects' ETAs agree")


def _is_equal_within_rounding(first: Estimates, second: Estimates, digits: int) -> bool:
    first_values, second_values = first.flatten_values(), second.flatten_values()
    return len(first_values) == len(second_values) and bool(
        (
            np.abs(first_values - second_values)
            <= compute_rounding_error(first_values, second_values, digits)
        ).all()
    )


def _has_different_final_estimates(first: RunResult, second: RunResult) -> bool:
    digits = min(first.estimate_digits, second.estimate_digits)
    has_estimations = first.estimations and second.estimations
    return bool(has_estimations) and not _is_equal_within_rounding(
        first.final.estimates, second.final.estimates, digits
    )


def _classify_search_difference(first: RunResult, second: RunResult, tolerances: DiffTolerances) -> RootCause:
    """Compare the OFVs at equal initial estimates, to test whether both runs minimise the same function."""
    initial_iterations = [
        run.estimations[0].iterations[0]
        for run in (first, second)
        if run.estimations[0].iterations and not is_monte_carlo_method(run.estimations[0])
    ]
    digits = min(first.estimate_digits, second.estimate_digits)
    if len(initial_iterations) < 2 or not _is_equal_within_rounding(
        initial_iterations[0].estimates, initial_iterations[1].estimates, digits
    ):
        return RootCause("search", "the estimates: it may be only where the search stopped, or the model")
    allowance = _INITIAL_OFV_TOLERANCE * abs(initial_iterations[0].objective)
    if (
        abs(difference := initial_iterations[1].objective - initial_iterations[0].objective)
        > tolerances.ofv + allowance
    ):
        return RootCause(
            CheckCategory.OFV,
            f"the objective function: at the same initial estimates it differs by {difference:.3f}",
        )
    return RootCause("search", "only where the search stopped: the OFVs at the initial estimates agree")
