from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, stats
from support.population_models import make_dataset, make_predictions

from nmpy.model.methods import Method
from nmpy.model.steps import RESIDUAL_ITEMS, Estimation, ResidualOptions
from nmpy.postprocessing import npde, residual_variance
from nmpy.postprocessing.residuals import compute_residual_columns
from nmpy.results.parameters import Estimates

COUNTS = [4, 2, 3]
SUBJECTS = np.repeat([0, 1, 2], COUNTS)
PRED = np.array([9.0, 8, 6, 3, 7, 2, 8, 5, 4])
DV = np.array([0.0, 9, 8, 3.5, 6, 1.5, 8.5, 4, 4.5])
OBSERVED = DV > 0
DATASET = make_dataset(COUNTS, DV, OBSERVED)
ETAS = np.array([[0.2], [-0.1], [0.05]])
OMEGA, SIGMA = 0.09, 0.04
FOCEI = Estimation(Method.CONDITIONAL, interaction=True)


def predict_proportional(etas):
    """Y = PRED * EXP(ETA) * (1 + EPS)"""
    f = PRED * np.exp(etas[SUBJECTS, 0])
    return make_predictions(f, f[:, None], f[:, None], f[:, None, None])


def make_additive_model(**extras):
    """Y = PRED * (1 + ETA) + 5 * EPS, for which every kind of residual has the same exact value."""
    return lambda etas: make_predictions(
        PRED * (1 + etas[SUBJECTS, 0]), PRED[:, None], np.full((9, 1), 5), **extras
    )


def compute_columns(names, model, step=FOCEI, sample=None, **options):
    estimates = Estimates(np.zeros(0), np.array([[OMEGA]]), np.array([[SIGMA]]))
    options, objectives = ResidualOptions(**options), np.array([1.0, 2, 3])
    return compute_residual_columns(
        names, DATASET, estimates, ETAS, step, options, model, sample or model, objectives
    )


def compute_reference_wres(residuals, g, variance, selected=OBSERVED, root=linalg.sqrtm):
    """One subject at a time. `variance` is a matrix over all records."""
    result = np.zeros(9)
    for subject in set(SUBJECTS[selected]):
        records = selected & (subject == SUBJECTS)
        covariance = OMEGA * np.outer(g[records], g[records]) + variance[np.ix_(records, records)]
        result[records] = np.linalg.solve(root(covariance), residuals[records])
    return result


ADDITIVE_WRES = compute_reference_wres(DV - PRED, PRED, np.eye(9))


def test_linearised_residuals_with_interaction():
    eta = ETAS[SUBJECTS, 0]
    f = PRED * np.exp(eta)
    expected = {
        "PRED": PRED,
        "RES": OBSERVED * (DV - PRED),
        "NWRES": compute_reference_wres(DV - PRED, PRED, np.diag(SIGMA * PRED**2)),
        "WRES": compute_reference_wres(DV - PRED, PRED, np.diag(SIGMA * PRED**2 * (1 + OMEGA))),
        "IWRS": OBSERVED * (DV - PRED) / (0.2 * PRED),
        "CPRED": f * (1 - eta),
        "CWRES": compute_reference_wres(DV - f * (1 - eta), f, np.diag(SIGMA * f**2)),
        "CWRESI": compute_reference_wres(
            DV - f * (1 - eta), f, np.diag(SIGMA * f**2 * ((1 - eta) ** 2 + OMEGA))
        ),
        "CIPREDI": f,
        "CIWRES": OBSERVED * (DV - f) / (0.2 * f),
        "OBJI": SUBJECTS + 1,
    }
    for name, values in compute_columns(expected, predict_proportional).items():
        assert values == pytest.approx(expected[name]), name


def test_without_interaction_the_variance_stays_at_eta_zero():
    f = predict_proportional(ETAS).f
    result = compute_columns(
        ["CIWRES", "CIWRESI", "WRES", "NWRES"], predict_proportional, Estimation(Method.CONDITIONAL)
    )
    assert result["CIWRES"] == pytest.approx(OBSERVED * (DV - f) / (0.2 * PRED))
    assert result["CIWRESI"] == pytest.approx(OBSERVED * (DV - f) / (0.2 * f))
    assert result["WRES"] == pytest.approx(result["NWRES"])


def test_wreschol_takes_the_cholesky_root():
    expected = compute_reference_wres(DV - PRED, PRED, np.eye(9), root=np.linalg.cholesky)
    assert compute_columns(["WRES"], make_additive_model(), cholesky=True)["WRES"] == pytest.approx(expected)


def test_interaction_adds_to_the_covariances_of_correlated_errors():
    """Here D = h, so every residual covariance grows by the factor 1 + OMEGA."""
    variance = SIGMA * np.outer(PRED, PRED) * 0.5 ** np.abs(np.subtract.outer(range(9), range(9)))
    blocks = [variance[np.ix_(*2 * [OBSERVED & (subject == SUBJECTS)])] for subject in range(3)]

    def predict_correlated(etas):
        return replace(predict_proportional(etas), residual_covariances=blocks)

    expected = compute_reference_wres(DV - PRED, PRED, (1 + OMEGA) * variance)
    assert compute_columns(["WRES"], predict_correlated)["WRES"] == pytest.approx(expected)


def test_correlated_residuals_with_one_excluded_record():
    variance, excluded = 0.5 + 0.5 * np.eye(9), np.arange(9) == 2
    model = make_additive_model(
        covariances=[variance[:count, :count] for count in (3, 2, 3)], MDVRES=excluded
    )
    result = compute_columns(["WRES", "NIWRES", "NPDE"], model, samples=3000)
    selected = OBSERVED & ~excluded
    assert result["WRES"] == pytest.approx(compute_reference_wres(DV - PRED, PRED, variance, selected))
    assert result["NIWRES"] == pytest.approx(compute_reference_wres(DV - PRED, 0 * PRED, variance, selected))
    assert result["NPDE"] == pytest.approx(result["WRES"], abs=0.12)


def test_a_likelihood_without_mdvres_gives_its_subject_zero_residuals():
    result = compute_columns(
        ["RES", "CWRES", "NPDE"], make_additive_model(observation_types=np.arange(9) == 4)
    )
    assert not any(values[SUBJECTS == 1].any() for values in result.values())
    assert result["CWRES"] == pytest.approx(ADDITIVE_WRES * (SUBJECTS != 1))


@pytest.mark.parametrize("npd_type", [0, 1])
def test_sampled_residuals_of_a_linear_model_approach_the_exact_ones(npd_type):
    result = compute_columns(RESIDUAL_ITEMS, make_additive_model(), samples=4000, npd_type=npd_type)
    assert result["EPRED"] == pytest.approx(PRED, rel=0.02)
    for name in ("EWRES", "ECWRES", "NPDE"):
        assert result[name] == pytest.approx(ADDITIVE_WRES, abs=0.1), name
    assert result["NPD"] == pytest.approx(OBSERVED * (DV - PRED) / np.hypot(1, 0.3 * PRED), abs=0.06)
    assert result["EIWRES"] == pytest.approx(OBSERVED * (DV - PRED), abs=0.12)


def test_a_column_is_independent_of_other_columns_and_memory_limits(monkeypatch):
    expected = compute_columns(["NPDE"], predict_proportional)["NPDE"]
    monkeypatch.setattr(npde, "_MAX_ELEMENTS_IN_MEMORY", 1)
    monkeypatch.setattr(residual_variance, "_MAX_BATCH_ELEMENTS", 1)
    assert np.array_equal(compute_columns(RESIDUAL_ITEMS, predict_proportional)["NPDE"], expected)


def test_censored_observations_are_uniform_beyond_their_limit():
    model = make_additive_model(
        DV_LOQ=np.where(np.arange(9) == 1, 5, -1e300), DV_LAQ=np.where(np.arange(9) == 4, 9, 1e300)
    )
    npds = np.array([compute_columns(["NPD"], model, samples=100, seed=seed)["NPD"] for seed in range(40)])
    below, above = stats.norm.cdf(-3 / np.hypot(1, 2.4)), stats.norm.sf(2 / np.hypot(1, 2.1))
    assert stats.kstest(stats.norm.cdf(npds[:, 1]) / below, "uniform").pvalue > 0.01
    assert stats.kstest(stats.norm.sf(npds[:, 4]) / above, "uniform").pvalue > 0.01


def test_a_censored_observation_does_not_affect_other_records():
    censored = np.arange(9) == 2
    model = make_additive_model(DV_LOQ=np.where(censored, 3, -1e300))
    result = compute_columns(["ERES", "EWRES", "ECWRES", "NPDE"], model, samples=4000)
    assert result.pop("ERES")[2] == 0
    expected = compute_reference_wres(DV - PRED, PRED, np.eye(9), OBSERVED & ~censored)
    for name, values in result.items():
        assert values[~censored] == pytest.approx(expected[~censored], abs=0.1), name
        assert values[2] < (3 - 6) / np.hypot(1, 1.8) + 0.1, name


def test_the_code_may_give_the_distribution_function():
    result = compute_columns(
        ["NPD", "NPDE"], make_additive_model(observation_types=np.full(9, 2), CDF_L=np.full(9, 0.975))
    )
    assert result["NPD"] == pytest.approx(1.959964 * OBSERVED)
    assert not result["NPDE"].any()


def test_the_model_runs_once_per_set_of_etas():
    calls = []

    def predict_and_count(etas):
        calls.append(etas)
        return predict_proportional(etas)

    compute_columns(RESIDUAL_ITEMS, predict_and_count, sample=predict_proportional)
    assert len(calls) == 2
    compute_columns(["PRED", "RES", "WRES"], predict_and_count)
    assert len(calls) == 3


def test_single_subject_residuals_are_standardised():
    estimates = Estimates(np.zeros(0), np.zeros((0, 0)), np.array([[4.0]]))
    model = make_predictions(PRED, np.zeros((9, 0)), np.ones((9, 1)))
    arguments = (
        DATASET,
        estimates,
        np.zeros((3, 0)),
        None,
        ResidualOptions(),
        lambda _: model,
        lambda _: model,
    )
    result = compute_residual_columns(RESIDUAL_ITEMS, *arguments, None)
    for name in ("WRES", "CWRES", "EWRES", "NPD"):
        assert result[name] == pytest.approx(OBSERVED * (DV - PRED) / 2), name
