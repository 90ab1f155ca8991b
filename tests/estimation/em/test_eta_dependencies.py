"""Sampling methods on ETAs whose derivatives are zero, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm
from support.bound_models import bind_model, run_model

from nmpy.evaluation.eta_dependencies import find_read_etas, find_threshold_etas

# An equal mixture of two normal distributions. With KIND=1, ETA(3) acts only in the upper one.
MIXTURE = """$PRED
B=0
IF (ETA(2).GT.0) B=THETA(2)+KIND*ETA(3)
Y=THETA(1)+ETA(1)+B+EPS(1)
$THETA (0,{},20) {}
$OMEGA 0.25 FIX 1 FIX 1 FIX
$SIGMA 0.25 FIX
"""
GENERATOR = np.random.default_rng(3)
VALUES = (
    10
    + 5 * (np.arange(12) % 2)[:, None]
    + 0.5 * GENERATOR.normal(size=(12, 1))
    + 0.5 * GENERATOR.normal(size=(12, 4))
)


def build_data(kind):
    return pd.DataFrame({"ID": np.repeat(range(12), 4), "KIND": kind, "DV": VALUES.ravel()})


def compute_objective(theta, kind):
    lower = multivariate_normal.logpdf(VALUES - theta[0], cov=0.25 + 0.25 * np.eye(4))
    upper = multivariate_normal.logpdf(VALUES - sum(theta), cov=0.25 + kind + 0.25 * np.eye(4))
    return -2 * (np.logaddexp(lower, upper) - np.log(2)).sum() - VALUES.size * np.log(2 * np.pi)


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize("method", ["IMP", "IMP DF=4", "IMPMAP", "DIRECT"])
def test_the_sampled_objective_includes_both_branches(method, kind):
    step = f"$ESTIMATION METHOD={method} EONLY=1 NITER=2 ISAMPLE=8000"
    result = run_model(MIXTURE.format(10, 5) + step, build_data(kind)).final
    assert result.objective_error < 0.5
    assert result.objective == pytest.approx(compute_objective([10, 5], kind), abs=4 * result.objective_error)


@pytest.mark.parametrize("method", ["IMP NITER=30 ISAMPLE=1000", "SAEM NBURN=200 NITER=300 ISAMPLE=5"])
def test_the_estimates_maximise_the_likelihood(method):
    result = run_model(MIXTURE.format(11, 3) + f"$ESTIMATION METHOD={method}", build_data(0)).final
    expected = minimize(compute_objective, [10, 5], args=(0,)).x
    np.testing.assert_allclose(result.estimates.theta, expected, atol=0.1)


@pytest.mark.parametrize(("generator", "tolerance"), [("3", 0.3), ("3S2", 0.02)])
def test_monte_carlo_residuals_include_both_branches(generator, tolerance):
    """With 1024 independent samples, EPRED has a standard error of 0.08; Sobol points do far better."""
    table = f"$TABLE EPRED NPD NOAPPEND NOPRINT FILE=out ESAMPLE=1024 RANMETHOD={generator}"
    columns = run_model(MIXTURE.format(10, 5) + "$ESTIMATION MAXEVAL=0\n" + table, build_data(0)).tables[
        "out"
    ]
    probabilities = np.mean([norm.cdf(VALUES.ravel(), mean, np.sqrt(0.5)) for mean in (10, 15)], axis=0)
    np.testing.assert_allclose(columns.EPRED, 12.5, atol=tolerance)
    np.testing.assert_allclose(norm.cdf(columns.NPD), probabilities, atol=0.06)


def test_only_data_conditions_exclude_an_eta():
    text = """$PRED
FIRST=0
IF (OCC.EQ.1) FIRST=1
IOV=FIRST*ETA(1)
IF (OCC.EQ.2) IOV=ETA(2)
WEIGHT=0
IF (ETA(3).GT.2) WEIGHT=1
IF (ICALL.EQ.4) IOV=ETA(5)
IPRED=THETA(1)+IOV+WEIGHT*ETA(4)
IF (IPRED.LT.0) IPRED=0
Y=IPRED+EPS(1)
$THETA 1
$OMEGA 1 1 1 1 1
$SIGMA 1
"""
    model = bind_model(text, pd.DataFrame({"ID": [1, 2, 3, 3], "OCC": [1, 2, 1, 2], "DV": 0}))
    assert find_read_etas(model, 0).tolist() == [[1, 0, 1, 1, 0], [0, 1, 1, 1, 0], [1, 1, 1, 1, 0]]
    assert find_threshold_etas(model) == [2]


def test_a_threshold_on_an_eta_with_a_derivative_does_not_bias_the_estimate():
    """Y is THETA + ETA, plus 5 if ETA is positive: a mixture of two skew-normal densities."""
    text = """$PRED
B=0
IF (ETA(1).GT.0) B=5
Y=THETA(1)+ETA(1)+B+EPS(1)
$THETA 9
$OMEGA 0.25 FIX
$SIGMA 0.25 FIX
$ESTIMATION METHOD=IMP NITER=30 ISAMPLE=2000
"""

    def compute_deviance(theta):
        lower, upper = VALUES[:, 0] - theta, VALUES[:, 0] - theta - 5
        densities = [
            norm.pdf(r, 0, 0.5**0.5) * norm.cdf(sign * r * 2**0.5) for r, sign in ((lower, -1), (upper, 1))
        ]
        return -2 * np.log(sum(densities)).sum()

    result = run_model(text, build_data(0)[::4]).final
    assert result.estimates.theta == pytest.approx(minimize(compute_deviance, [10]).x, abs=0.05)
