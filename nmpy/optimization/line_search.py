"""Backtracking line search."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from nmpy.common.arrays import Array
from nmpy.optimization.objective import ObjectiveEvaluation

_OBJECTIVE_NOISE = 2e-4  # numerical error of the objective, e.g. from an ODE solver
_MAX_TRIALS = 8
_DEFAULT_STEP_FRACTION = 0.25  # used if the trial point failed or cannot be interpolated


@dataclass(frozen=True)
class SearchPoint:
    """An evaluation with its coordinates `x`, d(flat)/dx as `jacobian`, and `gradient` in `x`."""

    evaluation: ObjectiveEvaluation
    x: Array
    jacobian: Array
    gradient: Array

    @property
    def value(self) -> float:
        return self.evaluation.value

    @property
    def scores(self) -> Array:
        return self.evaluation.scores @ self.jacobian


@dataclass(frozen=True)
class LineSearchResult:
    """The outcome of a successful line search."""

    accepted_point: SearchPoint  # the latest evaluation
    is_shortened: bool
    rejected_point: SearchPoint | None  # the trial before it, if the model could be evaluated there


def run_line_search(
    start: SearchPoint, step: Array, evaluate: Callable[[Array], SearchPoint | None]
) -> LineSearchResult | None:
    """Backtrack along `step` to the first point with a sufficient decrease.

    Return None if `step` is not a descent direction or all trials fail. `evaluate` returns None on failure.
    """
    if not start.gradient @ step < 0:
        return None
    rejected = None
    for attempt in range(_MAX_TRIALS):
        trial = evaluate(start.x + step)
        if trial and _has_sufficient_decrease(start, trial):
            return LineSearchResult(trial, attempt > 0, rejected)
        rejected = trial
        step = step * (_interpolate_step_fraction(start, trial) if trial else _DEFAULT_STEP_FRACTION)
    return None


def _has_sufficient_decrease(start: SearchPoint, trial: SearchPoint) -> bool:
    """Armijo test; within `_OBJECTIVE_NOISE`, the trapezoid rule on the gradients replaces the values."""
    step = trial.x - start.x
    derivative, increase = start.gradient @ step, trial.value - start.value
    if increase <= 1e-4 * derivative:
        return True
    return bool(
        increase < _OBJECTIVE_NOISE
        and -derivative < 10 * _OBJECTIVE_NOISE
        and derivative + trial.gradient @ step < 0
    )


def _interpolate_step_fraction(start: SearchPoint, trial: SearchPoint) -> float:
    """Return the minimum of the cubic through both points, as a fraction of the step in [0.1, 0.6]."""
    step = trial.x - start.x
    start_derivative, end_derivative = float(start.gradient @ step), float(trial.gradient @ step)
    cubic_term = start_derivative + end_derivative - 3 * (trial.value - start.value)
    root = math.sqrt(max(cubic_term * cubic_term - start_derivative * end_derivative, 0.0))
    denominator = end_derivative - start_derivative + 2 * root
    fraction = (
        1 - (end_derivative + root - cubic_term) / denominator
        if 0 < denominator < math.inf
        else _DEFAULT_STEP_FRACTION
    )
    return min(max(fraction, 0.1), 0.6)
