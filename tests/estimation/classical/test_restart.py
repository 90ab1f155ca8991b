"""Restarts from alternative starts: on a real model, and with scripted searches for the rules and budget."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from support.bound_models import bind_model, run_model

from nmpy.estimation.classical import restart
from nmpy.estimation.classical.objective import ClassicalObjective
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.optimization.objective import ObjectiveEvaluation
from nmpy.results.estimation import Iteration, Status, Termination

TIMES = np.tile([0.25, 0.5, 1, 2, 4, 8], 8)
MEANS = 10 * np.exp(-0.3 * TIMES)
FRAME = pd.DataFrame(
    {
        "ID": np.repeat(np.arange(8) + 1, 6),
        "TIME": TIMES,
        "DV": MEANS + (1 - 0.05 * MEANS) * np.random.default_rng(1).normal(size=len(TIMES)),
    }
)
FIRST_EVALUATION_COUNT = 40


def format_model(rate, amplitude, options=""):
    return (
        "$PRED\nF=THETA(2)*EXP(ETA(1))*EXP(-THETA(1)*TIME)\nY=F+(THETA(3)+THETA(4)*F)*EPS(1)\n"
        f"$THETA (0,{rate}) (0,{amplitude}) 1 0.02\n$OMEGA 0.05\n$SIGMA 1 FIX\n"
        f"$ESTIMATION METHOD=1 INTERACTION {options}"
    )


def compute_pooled_objective(theta):
    predictions = theta[1] * np.exp(-theta[0] * TIMES)
    variances = (theta[2] + theta[3] * predictions) ** 2
    return (np.log(variances) + (FRAME.DV - predictions) ** 2 / variances).sum()


@pytest.mark.parametrize("rate", [0.1, 3])
def test_restart_leaves_an_optimum_where_the_residual_sd_changes_sign(rate):
    """The first search ends 27 or more too high. The pooled model is nested, so its OFV is an upper bound."""
    result = run_model(format_model(rate, 300), FRAME).final
    pooled = minimize(compute_pooled_objective, [0.3, 10, 1, -0.05], method="Nelder-Mead")
    assert result.termination.status is Status.CONVERGED
    assert result.objective < pooled.fun
    assert result.estimates.theta[:2] == pytest.approx(pooled.x[:2], rel=0.05)


class ScriptedSearches:
    """Runs the restarts of a first search that moved THETA(2) far, with given outcomes for the minimizer."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.starts, self.evaluation_limits = [], []

    def run_restarts(self, termination, outcomes, *, decrease=1000, options="", is_ridge=False):
        """Each outcome is an exception, or a status and an objective relative to the first search's."""
        model = bind_model(format_model(0.3, 300, options), FRAME)
        step, initial = model.problem.estimations[0], model.space.initial
        final = initial.unpack_values(np.array([0.25, 10, 1, 0.02, 1, 0.05]))
        objective = ClassicalObjective(model, step, final, model.make_zero_etas())
        self.first_value = objective.evaluate_objective(final).value
        objective.accept_evaluation()
        scores = 1e4 * np.eye(6)
        if is_ridge:
            scores[:, 3] = scores[:, 2]
        evaluation = ObjectiveEvaluation(final, self.first_value, np.zeros(6), scores)
        outcomes = iter(outcomes)

        def minimize_objective(objective, space, start, step, on_iteration):
            self.starts.append(start.estimates)
            self.evaluation_limits.append(step.max_evaluations)
            if isinstance(outcome := next(outcomes), Exception):
                raise outcome
            status, value = outcome[0], self.first_value + outcome[1]
            on_iteration(Iteration(5, value, start.estimates))
            return ObjectiveEvaluation(start.estimates, value, np.zeros(6), scores), Termination(status, 10)

        self._monkeypatch.setattr(restart, "minimize_objective", minimize_objective)
        iterations = [Iteration(0, self.first_value + decrease, initial)]
        first_result = restart.SearchResult(objective, evaluation, termination)
        return restart.run_restarts(model, step, first_result, iterations, iterations.append)


@pytest.fixture
def searches(monkeypatch):
    return ScriptedSearches(monkeypatch)


INTERIOR = Termination(Status.CONVERGED, FIRST_EVALUATION_COUNT)
AT_BOUND = Termination(Status.CONVERGED, FIRST_EVALUATION_COUNT, near_boundary=("OMEGA(1,1)",))
STALLED = Termination(Status.STALLED, FIRST_EVALUATION_COUNT)


@pytest.mark.parametrize(
    ("termination", "settings", "expected_restart_count"),
    [
        (INTERIOR, {}, 0),
        (INTERIOR, {"is_ridge": True}, 1),
        (AT_BOUND, {}, 1),
        (AT_BOUND, {"decrease": 20}, 0),
        (STALLED, {}, 4),
        (STALLED, {"decrease": 20}, 1),
        (STALLED, {"options": "MAXEVAL=41"}, 0),
        (Termination(Status.OUT_OF_EVALUATIONS, FIRST_EVALUATION_COUNT), {}, 0),
    ],
)
def test_restart_count_depends_on_the_first_search(searches, termination, settings, expected_restart_count):
    result = searches.run_restarts(termination, [(Status.CONVERGED, 5)] * 4, **settings)
    assert searches.evaluation_limits == [3 * FIRST_EVALUATION_COUNT] * expected_restart_count
    assert result.termination.evaluation_count == FIRST_EVALUATION_COUNT + 10 * expected_restart_count
    assert (result.termination.status, result.evaluation.value) == (termination.status, searches.first_value)


def test_first_restart_resets_only_the_parameters_that_moved_far(searches):
    searches.run_restarts(AT_BOUND, [(Status.CONVERGED, 0)])
    assert searches.starts[0].theta == pytest.approx([0.25, 300, 1, 0.02])


def test_lowest_converged_restart_is_kept(searches):
    outcomes = [
        (Status.CONVERGED, -2),
        (Status.STALLED, -900),
        (Status.CONVERGED, -7),
        (Status.CONVERGED, -3),
    ]
    result = searches.run_restarts(STALLED, outcomes)
    assert (result.termination.status, result.evaluation.value) == (
        Status.CONVERGED,
        searches.first_value - 7,
    )


def test_expensive_search_is_not_restarted(searches, monkeypatch):
    monkeypatch.setattr(restart, "_MAX_WORK", len(FRAME))
    searches.run_restarts(STALLED, [])
    assert searches.starts == []


def test_model_failure_in_a_restart_keeps_the_first_result(searches):
    result = searches.run_restarts(AT_BOUND, [ModelEvaluationError(cause="EXIT 2")])
    assert len(searches.starts) == 1
    assert result.termination == AT_BOUND


def test_interrupted_restart_keeps_the_first_estimates(searches):
    result = searches.run_restarts(STALLED, [(Status.INTERRUPTED, -5)])
    assert (result.termination.status, result.evaluation.value) == (Status.INTERRUPTED, searches.first_value)


@pytest.mark.parametrize("reset_count", [0, 1])
def test_saddle_reset_leaves_a_stationary_point(reset_count):
    """The gradient of THETA(2) is zero at its initial value, so only a reset estimates a slope."""
    code = "$PRED\nY=THETA(1)+MAX(ABS(THETA(2)-1)-0.1,0)*TIME+ETA(1)+EPS(1)\n"
    parameters = "$THETA 2 1\n$OMEGA 0 FIX\n$SIGMA 1 FIX\n"
    frame = FRAME.assign(DV=FRAME.DV - MEANS + 0.5 * TIMES)
    result = run_model(f"{code}{parameters}$ESTIMATION METHOD=0 SADDLE_RESET={reset_count}", frame).final
    residuals = frame.DV - np.polyval(np.polyfit(TIMES, frame.DV, reset_count), TIMES)
    assert result.objective == pytest.approx((residuals**2).sum(), abs=1e-3)
