"""Full OMEGA blocks at and near singularity, against an objective that does not invert OMEGA."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from support.bound_models import run_model

from nmpy.results.estimation import Status

DATA_PATH = Path(__file__).parents[3] / "examples/theophylline/theophylline.csv"
METHODS = {"FO": "METHOD=0", "FOCE": "METHOD=1", "Laplace": "METHOD=1 LAPLACE"}
MODEL = """$PRED
V = THETA(1)*EXP(ETA(1))
K = THETA(2)*EXP(ETA(2))
KA = THETA(3)*EXP(ETA(3))
Y = 320/V*KA/(KA - K)*(EXP(-K*TIME) - EXP(-KA*TIME)) + EPS(1)
$THETA (0, 32) (0, 0.09) (0, 1.5)
$SIGMA 0.5
"""
FULL_BLOCK = "$OMEGA BLOCK(3) 0.02 0.01 0.02 0.03 -0.005 0.4\n"
# Singular if OMEGA(3,3) is 0.305. A bootstrap starts from such a block if the original fit ended there.
NEARLY_SINGULAR_BLOCK = "$OMEGA BLOCK(3) 0.02 0.01 0.025 0.06 -0.02 0.305001\n"


def resample_subjects(seed):
    observations = pd.read_csv(DATA_PATH, na_values=".").dropna(subset="DV")
    subjects = [rows for _, rows in observations[["ID", "TIME", "DV"]].groupby("ID")]
    indices = np.random.default_rng(seed).integers(len(subjects), size=len(subjects))
    return pd.concat([subjects[index].assign(ID=number) for number, index in enumerate(indices, 1)])


def compute_subject_objective(times, values, theta, root, sigma, method):
    """Use η = `root` u with u ~ N(0, I), which is defined for a singular OMEGA too."""

    def compute_residuals(u):
        volume, k, ka = theta * np.exp(root @ u)
        predictions = 320 / volume * ka / (ka - k) * (np.exp(-k * times) - np.exp(-ka * times))
        return np.concatenate([(values - predictions) / np.sqrt(sigma), u])

    def compute_jacobian(u):
        return np.column_stack([compute_residuals(u + 1e-20j * axis).imag / 1e-20 for axis in np.eye(3)])

    def compute_gradient(u):
        return compute_jacobian(u).T @ compute_residuals(u)

    u = np.zeros(3)
    if method != "FO":
        u = least_squares(compute_residuals, u, compute_jacobian, method="lm", ftol=1e-14).x
    residuals, jacobian, gradient = compute_residuals(u), compute_jacobian(u), compute_gradient(u)
    hessian = jacobian.T @ jacobian
    if method == "Laplace":
        hessian = [
            (compute_gradient(u + step) - compute_gradient(u - step)) / 2e-5 for step in 1e-5 * np.eye(3)
        ]
    distance = residuals @ residuals - gradient @ np.linalg.solve(hessian, gradient)
    return len(times) * np.log(sigma) + distance + np.linalg.slogdet(hessian)[1]


def compute_expected_objective(frame, estimates, method, rank=3):
    """Return the objective with only the `rank` largest eigenvalues of OMEGA."""
    eigenvalues, eigenvectors = np.linalg.eigh(estimates.omega)
    root = eigenvectors * np.sqrt(eigenvalues.clip(0)) * (np.arange(3) >= 3 - rank)
    return sum(
        compute_subject_objective(
            rows.TIME.to_numpy(), rows.DV.to_numpy(), estimates.theta, root, estimates.sigma[0, 0], method
        )
        for _, rows in frame.groupby("ID")
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", [0, 6, 25, 30])
def test_search_converges_at_the_singular_limit(method, seed):
    frame = resample_subjects(seed)
    result = run_model(f"{MODEL}{NEARLY_SINGULAR_BLOCK}$ESTIMATION {METHODS[method]}", frame).final
    assert result.termination.status is Status.CONVERGED
    for rank, tolerance in [(3, 1e-5), (2, 1e-3)]:
        expected = compute_expected_objective(frame, result.estimates, method, rank)
        assert result.objective == pytest.approx(expected, abs=tolerance)
    (notice,) = result.notices
    assert "are collinear" in notice.message


@pytest.mark.parametrize("method", METHODS)
def test_evaluation_is_accurate_at_a_block_that_is_singular_to_rounding(method):
    frame = resample_subjects(0)
    block = "$OMEGA BLOCK(3) 0.02 0.01 0.025 0.06 -0.02 0.30500000000001\n"
    result = run_model(f"{MODEL}{block}$ESTIMATION {METHODS[method]} MAXEVAL=0", frame).final
    expected = compute_expected_objective(frame, result.estimates, method)
    assert result.objective == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("omega", "expected_names"),
    [
        (FULL_BLOCK, []),
        (NEARLY_SINGULAR_BLOCK, ["ETA(1), ETA(2) and ETA(3)"]),
        ("$OMEGA BLOCK(3) 0.01 0.001 0.02 0.05 0.005 0.25001\n", ["ETA(1) and ETA(3)"]),
        ("$OMEGA 0.02\n$OMEGA BLOCK(2) 0.01 -0.05 0.25001\n", ["ETA(2) and ETA(3)"]),
        ("$OMEGA 0.02\n$OMEGA BLOCK(2) FIX 0.01 -0.05 0.25001\n", []),
    ],
)
def test_notice_names_only_the_collinear_etas_of_estimated_blocks(omega, expected_names):
    result = run_model(f"{MODEL}{omega}$ESTIMATION METHOD=1 MAXEVAL=0", resample_subjects(0)).final
    assert [notice.message for notice in result.notices] == [
        f"this OMEGA block is nearly singular: {names} are collinear" for names in expected_names
    ]
