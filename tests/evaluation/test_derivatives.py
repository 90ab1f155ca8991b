"""Forward-mode derivatives by ETAs and THETAs, against closed forms and central differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.bound_models import bind_model, compute_central_differences

from nmpy.evaluation.derivatives import ModelDifferentiator
from nmpy.evaluation.errors import ModelEvaluationError

DECAY_FRAME = pd.DataFrame(
    {"ID": [1, 1, 1, 2, 2], "TIME": [0.5, 1, 3, 1, 2], "DV": [8.0, 6, 3, 7, 5], "LINK": 0}
)
DECAY_MODEL = """\
$ABBREVIATED COMRES=1
$PRED
IF (NEWIND.LT.2.AND.LINK.EQ.0) BASE = 0
COM(1) = THETA(2)*EXP(ETA(1))
I = 1
PRE = BASE + THETA(I)*EXP(-COM(1)*TIME)
Y = PRE + THETA(3)*PRE*EPS(1)
IF (LINK.EQ.1.AND.TIME.EQ.3) BASE = THETA(3)**2
$THETA 10 0.4 0.3
$OMEGA 0.1
$SIGMA 2
"""
DECAY_ETAS = np.array([[0.2], [-0.3]])

# Subject 1 has single and additional doses, 2 a steady state, and 3 a steady state with a modelled duration.
DOSING_FRAME = pd.DataFrame(
    [
        row
        for subject, (rate, steady_state, count) in enumerate([(0, 0, 1), (0, 1, 0), (-2, 1, 0)], 1)
        for row in [
            (subject, 0, 100, rate, steady_state, 12, count, 0),
            *[(subject, time, 0, 0, 0, 0, 0, 3) for time in (1.1, 2.5, 6, 11, 15)],
        ]
    ],
    columns=["ID", "TIME", "AMT", "RATE", "SS", "II", "ADDL", "DV"],
)
DOSING_CODE = """\
KA = THETA(1)
V = THETA(3)*EXP(ETA(2))
S2 = V
ALAG1 = THETA(4)*EXP(ETA(1))
D1 = THETA(5)
F1 = THETA(6)
$ERROR
Y = F + F**THETA(8)*EPS(1) + EPS(2)
$THETA 1.2 2 20 0.6 1.4 0.8 4.3 0.7 2.6
$OMEGA 0.1 0.1
$SIGMA 0.1 0.2
"""
LINEAR_MODEL = f"""\
$SUBROUTINES ADVAN2
$PK
MTIME(1) = THETA(7)
K = THETA(2)/THETA(3)*(1 + THETA(9)*MPAST(1))
{DOSING_CODE}"""
ODE_MODEL = f"""\
$SUBROUTINES ADVAN13 TOL=11 ATOL=12
$ABBREVIATED COMRES=1
$MODEL COMP=(DEPOT,DEFDOSE) COMP=(CENTRAL,DEFOBS)
$PK
COM(1) = THETA(2)
{DOSING_CODE}$DES
CL = COM(1)
IF (T.GT.THETA(7)) CL = 2*CL
{{switch}}
DADT(1) = -KA*A(1)
DADT(2) = KA*A(1) - CL*A(2)/V - THETA(9)*A(2)/(30 + A(2))
"""
UNTRACKED_MODELS = {
    "mixture": """\
$PRED
Y = THETA(1)*MIXP(1) + ETA(1) + EPS(1)
$MIX
NSPOP = 2
P(1) = THETA(2)
P(2) = 1 - THETA(2)
""",
    "correlation": """\
$PRED
Y = THETA(1) + ETA(1) + EPS(1)
CORRL2(1,1) = THETA(2)
""",
}


def assert_matches_central_differences(model, etas, subpopulation=0):
    """Check every derivative against differences of the values; return the derivatives."""
    estimates, eta_count = model.space.initial, etas.shape[1]
    values_only = ModelDifferentiator(model, [], [])

    def compute_values(offsets):
        shifted = replace(estimates, theta=estimates.theta + offsets[eta_count:])
        result = values_only.compute_derivatives(shifted, etas + offsets[:eta_count], subpopulation)
        return np.concatenate([result.y, result.h.ravel(), result.deviances])

    differentiator = ModelDifferentiator(model, range(eta_count), range(len(estimates.theta)))
    result = differentiator.compute_derivatives(estimates, etas, subpopulation)
    input_count = eta_count + len(estimates.theta)
    expected = compute_central_differences(compute_values, np.zeros(input_count))
    assert np.abs(expected).max(axis=0).min() > 1e-3, "every input must have an effect"
    actual = [result.y_jacobian, result.h_jacobian.reshape(-1, input_count), result.deviance_gradients]
    np.testing.assert_allclose(np.concatenate(actual), expected, rtol=1e-5, atol=1e-5)
    return result


def test_derivatives_through_com_match_the_closed_form():
    model = bind_model(DECAY_MODEL, DECAY_FRAME, with_theta_tangents=True)
    result = ModelDifferentiator(model, [0], [2, 0, 1]).compute_derivatives(model.space.initial, DECAY_ETAS)

    exponent = 0.4 * np.exp(DECAY_ETAS[DECAY_FRAME.ID - 1, 0]) * DECAY_FRAME.TIME.to_numpy()
    y = 10 * np.exp(-exponent)
    y_jacobian = np.column_stack([-exponent * y, 0 * y, y / 10, -exponent * y / 0.4])
    h, h_jacobian = 0.3 * y, 0.3 * y_jacobian + np.outer(y, [0, 1, 0, 0])
    residuals, variances = DECAY_FRAME.DV.to_numpy() - y, 2 * h**2
    gradients = (2 / h * (1 - residuals**2 / variances))[:, None] * h_jacobian
    gradients -= (2 * residuals / variances)[:, None] * y_jacobian
    deviances = np.log(variances) + residuals**2 / variances
    assert result.is_exact
    np.testing.assert_allclose(result.y, y, rtol=1e-13)
    np.testing.assert_allclose(result.y_jacobian, y_jacobian, rtol=1e-13)
    np.testing.assert_allclose(result.h[:, 0], h, rtol=1e-13)
    np.testing.assert_allclose(result.h_jacobian[:, 0], h_jacobian, rtol=1e-13)
    np.testing.assert_allclose(result.deviances, np.add.reduceat(deviances, [0, 3]), rtol=1e-12)
    np.testing.assert_allclose(result.deviance_gradients, np.add.reduceat(gradients, [0, 3]), rtol=1e-11)


def test_theta_carried_to_the_next_subject_is_differentiated():
    model = bind_model(DECAY_MODEL, DECAY_FRAME.assign(LINK=1), with_theta_tangents=True)
    result = assert_matches_central_differences(model, DECAY_ETAS)
    assert not result.is_exact
    np.testing.assert_allclose(result.y_jacobian[:, 3], [0, 0, 0, 0.6, 0.6], atol=1e-8)


@pytest.mark.parametrize(("name", "subpopulation"), [("mixture", 1), ("correlation", 0)])
def test_theta_effects_without_tangents_are_differentiated(name, subpopulation):
    text = UNTRACKED_MODELS[name] + "$THETA 5 0.3\n$OMEGA 0.1\n$SIGMA 2\n"
    model = bind_model(text, DECAY_FRAME, with_theta_tangents=True)
    assert not assert_matches_central_differences(model, DECAY_ETAS, subpopulation).is_exact


@pytest.mark.parametrize(
    "text",
    [
        LINEAR_MODEL,
        ODE_MODEL.format(switch=""),
        ODE_MODEL.format(switch="IF (A(2).GT.15*THETA(9)) CL = 1.2*CL"),
    ],
    ids=["linear with a model time", "time switch", "amount switch"],
)
def test_derivatives_pass_through_lags_steady_states_and_switches(text):
    model = bind_model(text, DOSING_FRAME, with_theta_tangents=True)
    etas = np.array([[0.1, -0.2], [-0.3, 0.1], [0.2, 0.3]])
    assert assert_matches_central_differences(model, etas).is_exact


def test_lagged_oral_dose_matches_the_closed_form():
    model = bind_model(LINEAR_MODEL, DOSING_FRAME, with_theta_tangents=True)
    result = ModelDifferentiator(model, [], [3, 5]).compute_derivatives(
        model.space.initial, model.make_zero_etas()
    )
    elapsed, scale = np.array([1.1, 2.5]) - 0.6, 0.8 * 100 * 1.2 / (20 * (1.2 - 0.1))
    y = scale * (np.exp(-0.1 * elapsed) - np.exp(-1.2 * elapsed))
    lag_derivative = scale * (0.1 * np.exp(-0.1 * elapsed) - 1.2 * np.exp(-1.2 * elapsed))
    np.testing.assert_allclose(result.y_jacobian[1:3], np.column_stack([lag_derivative, y / 0.8]), rtol=1e-11)


def test_invalid_variance_raises_an_evaluation_error():
    model = bind_model(DECAY_MODEL, DECAY_FRAME, with_theta_tangents=True)
    estimates = replace(model.space.initial, theta=np.array([10, 0.4, 0]))
    with pytest.raises(ModelEvaluationError) as raised:
        ModelDifferentiator(model, [0], [0]).compute_derivatives(estimates, DECAY_ETAS)
    assert raised.value.failure.cause.name == "INVALID_VARIANCE"


@pytest.mark.parametrize(
    ("with_theta_tangents", "eta_indices", "theta_indices", "message"),
    [
        (False, [], [0], "with_theta_tangents"),
        (True, [1], [], "eta_indices"),
        (True, [], [0, 0], "theta_ind"),
    ],
)
def test_invalid_arguments_are_refused(with_theta_tangents, eta_indices, theta_indices, message):
    model = bind_model(DECAY_MODEL, DECAY_FRAME, with_theta_tangents=with_theta_tangents)
    with pytest.raises(ValueError, match=message):
        ModelDifferentiator(model, eta_indices, theta_indices)
