"""BoundModel against closed-form results, and its reuse across calls."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.bound_models import parse_stream_for_frame

from nmpy.data import read_dataset
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.steps import Likelihood, OutputItem, OutputItemKind, RandomSourceSpec, Simulation
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.parameters import Estimates

LINEAR_MODEL = """$PRED
IPRED = THETA(1) + THETA(2)*X + ETA(1)
Y = IPRED + EPS(1)
$THETA 1 1
$OMEGA 1
$SIGMA 1
$ESTIMATION METHOD=COND
"""
X = np.array([0.0, 1.0, 3.0])
DV = np.array([[1.2, 2.9, 7.4], [0.1, 2.2, 5.1], [2.3, 3.6, 8.8], [0.9, 3.3, 6.5]])
LINEAR_FRAME = pd.DataFrame({"ID": np.repeat([1, 2, 3, 4], 3), "X": np.tile(X, 4), "DV": DV.ravel()})

# The simulation overwrites the doses and DV.
ODE_MODEL = """$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=CENTRAL
$PK
IF (ICALL.EQ.4) AMT = 2*AMT
VMAX = THETA(1)*EXP(ETA(1))
$DES
DADT(1) = -VMAX*A(1)/(THETA(2) + A(1))
$ERROR
IPRED = A(1)
Y = IPRED + EPS(1)
$THETA 1 1
$OMEGA 1
$SIGMA 1
$ESTIMATION METHOD=COND
"""
ODE_FRAME = pd.DataFrame(
    {"ID": np.repeat([1, 2], 3), "TIME": [0, 1, 3] * 2, "AMT": [10, 0, 0] * 2, "DV": [0, 9, 7, 0, 8, 5]}
)
IPRED = OutputItem(OutputItemKind.VARIABLE, "IPRED")


def make_estimates(theta, omega, sigma):
    return Estimates(np.array(theta, float), np.array([[omega]], float), np.array([[sigma]], float))


def create_model(text=LINEAR_MODEL, frame=LINEAR_FRAME, threads=1):
    problem = parse_stream_for_frame(text, frame).problems[0]
    dataset = read_dataset(problem.input, problem.data, problem.data_requirements, Path(), frame=frame)
    return BoundModel(problem, dataset, threads)


def simulate_dv(model, estimates, count):
    step = Simulation((RandomSourceSpec(1),), count, rewind=True)
    return np.array([result.simulated_data.get_column("DV") for result in model.simulate(estimates, step)])


def test_predict_gives_population_and_individual_predictions():
    model, population = create_model(), 0.5 + 2 * X
    estimates = make_estimates([0.5, 2], 0.4, 0.1)
    assert model.predict(estimates, [IPRED]).columns["IPRED"] == pytest.approx(np.tile(population, 4))
    etas = 0.4 * (DV - population).sum(axis=1, keepdims=True) / (3 * 0.4 + 0.1)
    columns = model.predict(estimates, [IPRED], model.problem.estimations[-1]).columns
    assert columns["IPRED"] == pytest.approx((population + etas).ravel())


def test_compute_objective_is_the_normal_deviance():
    model = create_model()
    for theta, omega, sigma in [((0.5, 2), 0.4, 0.1), ((1.5, 1.8), 2, 0.3), ((1, 2), 0, 0.5)]:
        covariance, residuals = omega + sigma * np.eye(3), DV - theta[0] - theta[1] * X
        expected = np.linalg.slogdet(covariance)[1] + (residuals @ np.linalg.inv(covariance) * residuals).sum(
            1
        )
        result = model.compute_objective(make_estimates(theta, omega, sigma))
        assert result.individuals.objectives == pytest.approx(expected)
        assert result.objective == pytest.approx(expected.sum())


def test_simulate_has_the_mean_and_covariance_of_the_estimates():
    samples = simulate_dv(create_model(), make_estimates([0.5, 2], 0.4, 0.1), 1000).reshape(-1, 3)
    # Four standard errors: sqrt(0.5/4000) for a mean, and at most 0.5*sqrt(2/4000) for a covariance.
    assert samples.mean(axis=0) == pytest.approx(0.5 + 2 * X, abs=0.045)
    assert np.cov(samples.T) == pytest.approx(0.4 + 0.1 * np.eye(3), abs=0.045)


def test_fit_gives_the_least_squares_line_of_a_balanced_design():
    model = create_model()
    (result,) = model.fit(make_estimates([1, 1], 1, 1), model.problem.estimations)
    assert result.estimates.theta == pytest.approx(np.polyfit(X, DV.mean(axis=0), 1)[::-1], rel=1e-3)


def test_step_must_interpret_y_as_the_problem_does():
    model = create_model()
    step = replace(model.problem.estimations[-1], likelihood=Likelihood.MINUS_2LL)
    with pytest.raises(ValueError, match="MINUS_2LL; expected PREDICTION"):
        model.compute_objective(make_estimates([1, 1], 1, 1), step)


def test_calls_in_any_order_give_the_same_values_and_bind_the_data_once(monkeypatch):
    first, second = make_estimates([1, 2], 0.1, 0.2), make_estimates([3, 5], 0.3, 0.1)
    calls = [
        lambda model: model.predict(first, [IPRED]).columns["IPRED"],
        lambda model: model.compute_objective(first).objective,
        lambda model: model.compute_objective(second).objective,
        lambda model: simulate_dv(model, second, 2),
    ]
    expected = [call(create_model(ODE_MODEL, ODE_FRAME)) for call in calls]
    bound_replicates, initialize = [], EngineModel.__init__

    def record_binding(self, *arguments):
        initialize(self, *arguments)
        bound_replicates.append(self.replicate)

    monkeypatch.setattr(EngineModel, "__init__", record_binding)
    with create_model(ODE_MODEL, ODE_FRAME, threads=2) as model:
        for order in permutations(range(len(calls))):
            for index in order:
                np.testing.assert_array_equal(calls[index](model), expected[index])
    assert bound_replicates.count((0, 0)) == 1  # each simulated data set has its own binding
