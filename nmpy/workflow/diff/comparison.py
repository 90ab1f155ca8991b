"""Comparison of the results that two runs have in common. Dates, times and search paths are ignored."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from nmpy.common.errors import Diagnostic, InputError
from nmpy.results.estimation import EstimationResult
from nmpy.results.run import RunResult
from nmpy.workflow.diff.checks import CheckCategory, CheckOutcome, DiffCheck, DiffTolerances, check_equality
from nmpy.workflow.diff.estimation import compare_steps, is_monte_carlo_method
from nmpy.workflow.diff.root_cause import RootCause, find_root_cause
from nmpy.workflow.diff.tables import compare_tables


@dataclass(frozen=True)
class RunComparison:
    """The result of `compare_runs`."""

    checks: tuple[DiffCheck, ...]  # in descending order of `tolerance_ratio`
    not_compared: tuple[str, ...]
    root_cause: RootCause | None  # None when the runs agree

    @property
    def differences(self) -> tuple[DiffCheck, ...]:
        return tuple(check for check in self.checks if check.exceeds_tolerance)

    @property
    def is_within_tolerance(self) -> bool:
        return not self.differences


def compare_runs(
    first: RunResult, second: RunResult, tolerances: DiffTolerances, ignored: Collection[CheckCategory] = ()
) -> RunComparison:
    """Compare two runs, except for the `ignored` categories. Raise InputError if nothing is comparable."""
    outcomes = list(_run_checks(first, second, tolerances))
    checks = [
        outcome for outcome in outcomes if isinstance(outcome, DiffCheck) and outcome.topic not in ignored
    ]
    skipped = (
        outcome for outcome in outcomes if isinstance(outcome, str) and not outcome.startswith(tuple(ignored))
    )
    not_compared = tuple(dict.fromkeys(skipped))
    has_numbers = any(
        check.topic in (CheckCategory.OFV, CheckCategory.ESTIMATES, CheckCategory.TABLES) for check in checks
    )
    differences = [check for check in checks if check.exceeds_tolerance]
    if not (has_numbers or differences):
        cause = "there is nothing to compare: the runs have no estimates or tables in common"
        raise InputError(Diagnostic(cause, hint="; ".join(not_compared)))
    checks.sort(key=lambda check: -check.tolerance_ratio)
    return RunComparison(
        tuple(checks),
        not_compared,
        find_root_cause(differences, first, second, tolerances) if differences else None,
    )


def _run_checks(first: RunResult, second: RunResult, tolerances: DiffTolerances) -> Iterator[CheckOutcome]:
    for run in (first, second):
        yield from (
            DiffCheck(CheckCategory.FILES, inconsistency, "", "", math.inf)
            for inconsistency in run.inconsistencies
        )
    yield check_equality(CheckCategory.MODEL, "problems", len(first.problems), len(second.problems))
    for first_problem, second_problem in zip(first.problems, second.problems, strict=False):
        prefix = f"problem {first_problem.number}: " if len(first.problems) > 1 else ""
        yield check_equality(
            CheckCategory.DATA, f"{prefix}records", first_problem.record_count, second_problem.record_count
        )
        yield check_equality(
            CheckCategory.DATA,
            f"{prefix}observations",
            first_problem.observation_count,
            second_problem.observation_count,
        )
        yield check_equality(
            CheckCategory.DATA, f"{prefix}subjects", first_problem.subject_count, second_problem.subject_count
        )
    first_steps, second_steps = _collect_final_steps(first), _collect_final_steps(second)
    yield check_equality(CheckCategory.MODEL, "finished estimations", len(first_steps), len(second_steps))
    if any(map(is_monte_carlo_method, first.estimations[-1:] + second.estimations[-1:])):
        tolerances = tolerances.widen_for_sampling()
    digits = min(first.estimate_digits, second.estimate_digits)
    for (prefix, first_step), second_step in zip(first_steps.items(), second_steps.values(), strict=False):
        for outcome in compare_steps(first_step, second_step, tolerances, digits):
            yield (
                replace(outcome, name=prefix + outcome.name)
                if isinstance(outcome, DiffCheck) and len(first_steps) > 1
                else outcome
            )
    yield from compare_tables(first, second, tolerances)


def _collect_final_steps(run: RunResult) -> dict[str, EstimationResult]:
    """Return the last step of each subproblem, keyed by name prefix. Earlier steps are intermediate."""
    return {
        f"problem {problem.number}{f'.{subproblem.number}' if subproblem.number else ''}: ": (
            subproblem.estimations[-1]
        )
        for problem in run.problems
        for subproblem in problem.subproblems
        if subproblem.estimations
    }
