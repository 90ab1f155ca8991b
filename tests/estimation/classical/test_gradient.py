"""The implicit gradient against central differences of the whole objective."""

import numpy as np
import pytest
from support.bound_models import bind_model, compute_central_differences
from support.objective_models import (
    EXAMPLES,
    LIKELIHOOD_DATA,
    LIKELIHOODS,
    MIXTURE,
    ORAL_CODE,
    add_dose_records,
    make_oral_data,
    make_study_data,
)
from support.objective_reference import METHODS

from nmpy.estimation.classical.objective import ClassicalObjective

SATURABLE = """$SUBROUTINES ADVAN13 TOL=9
$MODEL COMP=(CENTRAL)
$PK
VM=THETA(1)*EXP(ETA(1))
V=THETA(2)*EXP(ETA(2))
D1=THETA(4)
S1=V
$DES
DADT(1)=-VM*A(1)/(THETA(3)*V+A(1))
$ERROR
Y=F+F*EPS(1)
$THETA 40 10 15 0.3
$OMEGA 0.1 0.08
$SIGMA 0.02
"""
MODELS = {name: (example.text, example.frame) for name, example in EXAMPLES.items()} | {
    "changing weight": (ORAL_CODE, make_oral_data([60, 60, 70, 80, 80, 95])),
    "mixture": (MIXTURE, make_study_data()),
    "saturable steady state": (
        SATURABLE,
        add_dose_records(make_study_data(2), AMT=100, RATE=-2, SS=1, II=16),
    ),
}


def make_objective(text, frame):
    model = bind_model(text, frame)
    (step,), space = model.problem.estimations, model.space
    return ClassicalObjective(model, step, space.initial, model.make_zero_etas()), space


def assert_gradient(text, frame):
    """Compare in the logarithms of the parameters, so that one tolerance applies to all."""
    objective, space = make_objective(text, frame)
    start, free = space.initial, space.estimated
    objective.fit_subjects(start, with_scores=True)
    objective.accept_evaluation()
    gradient = objective.fit_subjects(start, with_scores=True).gradient * start.flatten_values()

    def compute_value(logarithms):
        flat = start.flatten_values()
        flat[free] *= np.exp(logarithms)
        return objective.fit_subjects(start.unpack_values(flat), with_scores=False).value

    expected = compute_central_differences(compute_value, np.zeros(free.sum()), 2e-3)
    np.testing.assert_allclose(gradient[free], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
def test_gradient(name, method):
    text, frame = MODELS[name]
    assert_gradient(f"{text}$ESTIMATION {METHODS[method]}\n", frame)


@pytest.mark.parametrize(("name", "thetas"), [("oral", [1, 2, 4, 5]), ("changing weight", [1, 2, 5])])
def test_the_models_cover_thetas_with_and_without_the_mu_shortcut(name, thetas):
    """THETA(4) moves the typical value equally on all records only while the weight is constant."""
    text, frame = MODELS[name]
    dependencies = (
        make_objective(f"{text}$ESTIMATION {METHODS['FOCEI']}\n", frame)[0]
        .fitter.subpopulations[0]
        .dependencies
    )
    assert list(np.flatnonzero(dependencies.mu_thetas[0]) + 1) == thetas


@pytest.mark.parametrize("name", LIKELIHOOD_DATA)
def test_gradient_with_other_likelihoods(name):
    assert_gradient(LIKELIHOODS, LIKELIHOOD_DATA[name])


def test_a_steady_state_gives_the_gradient_of_many_doses():
    text = SATURABLE.replace("TOL=9", "TOL=6").replace("40 10 15", "20 10 15")
    text += "$ESTIMATION METHOD=1 INTERACTION\n"
    steady = add_dose_records(make_study_data(8), AMT=100, RATE=-2, SS=1, II=16)
    repeated = add_dose_records(
        make_study_data(8).assign(TIME=lambda rows: rows.TIME + 16 * 60), AMT=100, RATE=-2, ADDL=60, II=16
    )
    scores = []
    for frame in steady, repeated:
        objective, space = make_objective(text, frame)
        scores.append(
            objective.fit_subjects(space.initial, with_scores=True).scores * space.initial.flatten_values()
        )
    np.testing.assert_allclose(*scores, atol=1e-3)
