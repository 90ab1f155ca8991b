"""Single-subject data, where ETA is the residual error, against least squares."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from support.bound_models import run_model
from support.objective_models import TIMES, add_dose_records, make_study_data

PARAMETERS = "$THETA (0,8) (0,0.3)\n$OMEGA 0.5\n"
MODELS = {
    "$PRED": ("$PRED\nY=THETA(1)*EXP(-THETA(2)*TIME)+ERR(1)\n", make_study_data(1).drop(columns="ID")),
    "PREDPP": (
        "$SUBROUTINES ADVAN1\n$PK\nK=THETA(2)\nS1=100/THETA(1)\n$ERROR\nY=F+ERR(1)\n",
        add_dose_records(make_study_data(1), AMT=100).drop(columns="ID"),
    ),
}
OBSERVED = make_study_data(1).DV.to_numpy()


def compute_curve(time, intercept, rate):
    return intercept * np.exp(-rate * time)


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_that_of_least_squares(name):
    code, frame = MODELS[name]
    theta, _ = curve_fit(compute_curve, TIMES, OBSERVED, [8, 0.3])
    variance = np.mean((OBSERVED - compute_curve(TIMES, *theta)) ** 2)
    result = run_model(f"{code}{PARAMETERS}$ESTIMATION\n$TABLE TIME NOPRINT FILE=out", frame)
    assert result.final.estimates.theta == pytest.approx(theta, rel=1e-3)
    assert result.final.estimates.omega[0, 0] == pytest.approx(variance, rel=5e-3)
    assert result.ofv == pytest.approx(len(TIMES) * (np.log(variance) + 1), abs=1e-4)
    table = result.tables["out"].tail(len(TIMES))
    np.testing.assert_allclose(table.WRES, table.RES / np.sqrt(result.final.estimates.omega[0, 0]))


@pytest.mark.parametrize("name", MODELS)
def test_each_observation_is_listed_with_its_own_objective(name):
    code, frame = MODELS[name]
    individuals = run_model(f"{code}{PARAMETERS}$ESTIMATION MAXEVAL=0", frame).final.individuals
    assert individuals.objectives == pytest.approx(
        np.log(0.5) + (OBSERVED - compute_curve(TIMES, 8, 0.3)) ** 2 / 0.5
    )
    assert not individuals.etas.any()


@pytest.mark.parametrize("name", MODELS)
def test_simulation_draws_an_error_for_each_record(name):
    code, frame = MODELS[name]
    text = f"{code}{PARAMETERS}$SIMULATION (5) ONLYSIMULATION SUBPROBLEMS=60\n$TABLE TIME NOPRINT FILE=out"
    table = run_model(text, frame).tables["out"].query("TIME > 0")
    errors = (table.DV - compute_curve(table.TIME, 8, 0.3)).to_numpy().reshape(60, -1)
    assert errors.var(axis=1, ddof=1).mean() == pytest.approx(0.5, rel=4 * np.sqrt(2 / (60 * 5)))
