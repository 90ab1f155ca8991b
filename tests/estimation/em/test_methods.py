"""The EM methods against exact likelihoods and quadrature."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from estimation.em.reference_models import (
    TIMES,
    build_bolus_model,
    build_linear_model,
    build_logistic_model,
    build_mixture_model,
    build_ode_bolus_model,
    build_paired_assay_model,
    get_free_values,
)

import nmpy
from nmpy.cli import main
from nmpy.results.estimation import Status

ITS = "METHOD=ITS NITER=40"
IMP = "METHOD=IMP NITER=20 ISAMPLE=300"
IMPMAP = "METHOD=IMPMAP NITER=20 ISAMPLE=300"
DIRECT = "METHOD=DIRECT NITER=12 ISAMPLE=600"
SAEM = "METHOD=SAEM NBURN=80 NITER=150"


def make_estimation_record(build_model, options):
    return f"$ESTIMATION {options} {'LAPLACE LIKELIHOOD' if build_model is build_logistic_model else ''}"


@cache
def compute_min_objective(build_model):
    return build_model().find_optimum()[1]


@pytest.mark.parametrize(
    ("build_model", "options"),
    [
        (build_linear_model, "METHOD=IMP"),
        (build_linear_model, "METHOD=IMP DF=3"),
        (build_linear_model, "METHOD=IMP RANMETHOD=3S2"),
        (build_linear_model, "METHOD=IMPMAP IACCEPT=0.9"),
        (build_mixture_model, "METHOD=IMP"),
        (build_logistic_model, "METHOD=IMP"),
        (build_logistic_model, "METHOD=DIRECT"),
        (build_bolus_model, "METHOD=IMP"),
        (build_bolus_model, "METHOD=IMP DF=4"),
    ],
)
def test_the_sampled_objective_is_the_likelihood(tmp_path, build_model, options):
    result = build_model().fit_model(
        tmp_path, make_estimation_record(build_model, f"{options} EONLY=1 NITER=1 ISAMPLE=2000")
    )
    assert result.termination.status is Status.EVALUATED
    assert 0 < result.objective_error < 0.5
    assert result.objective == pytest.approx(
        build_model().compute_objective(get_free_values(result)), abs=4 * result.objective_error
    )


def test_the_monte_carlo_error_is_the_standard_deviation_of_the_objective(tmp_path):
    result = build_bolus_model().fit_model(
        tmp_path, "$ESTIMATION METHOD=IMPMAP EONLY=1 NITER=100 ISAMPLE=100"
    )
    standard_deviation = np.std([iteration.objective for iteration in result.iterations])
    assert result.objective_error == pytest.approx(standard_deviation, rel=0.25)


def test_a_looser_tolerance_preserves_the_objective(tmp_path):
    """One seed draws the same samples for the closed form."""
    step = "$ESTIMATION METHOD=IMP EONLY=1 NITER=0 ISAMPLE=200"
    exact = build_bolus_model().fit_model(tmp_path, step).objective
    assert build_ode_bolus_model().fit_model(tmp_path, step).objective == pytest.approx(exact, abs=0.02)


def test_batch_results_do_not_depend_on_the_thread_count(tmp_path):
    step = "$ESTIMATION METHOD=IMP NITER=2 ISAMPLE=50"
    serial, parallel = (
        build_ode_bolus_model().fit_model(tmp_path, step, threads=threads) for threads in (1, 3)
    )
    assert serial.objective == parallel.objective
    assert np.array_equal(serial.estimates.flatten_values(), parallel.estimates.flatten_values())


def test_stdobj_increases_the_sample_count(tmp_path):
    result = build_linear_model().fit_model(
        tmp_path, "$ESTIMATION METHOD=IMP EONLY=1 NITER=4 ISAMPLE=100 ISAMPEND=9999 STDOBJ=0.4"
    )
    assert result.objective_error == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize(
    ("build_model", "options"),
    [
        *((build_linear_model, options) for options in (ITS, IMP, SAEM)),
        *((build_mixture_model, options) for options in (ITS, IMP, SAEM)),
        *((build_paired_assay_model, options) for options in (ITS, IMP, SAEM)),
        *((build_logistic_model, options) for options in (IMP, DIRECT, SAEM)),
        *((build_bolus_model, options) for options in (IMP, IMPMAP, DIRECT, SAEM)),
        *((build_ode_bolus_model, options) for options in (IMP, SAEM)),
    ],
)
def test_the_estimates_maximise_the_likelihood(tmp_path, build_model, options):
    """An excess of 0.25 leaves every parameter within half a standard error of the optimum."""
    result = build_model().fit_model(tmp_path, make_estimation_record(build_model, options))
    assert (
        build_model().compute_objective(get_free_values(result)) - compute_min_objective(build_model) < 0.25
    )


@pytest.mark.parametrize("options", [ITS, IMP, IMPMAP, DIRECT, SAEM])
def test_simulated_parameters_are_recovered(tmp_path, options):
    result = build_bolus_model().fit_model(tmp_path, f"$ESTIMATION {options}\n$COVARIANCE")
    errors = result.covariance.standard_errors[~result.fixed]
    assert np.all(errors < 0.35 * np.array(build_bolus_model().true_values))
    assert np.all(np.abs(get_free_values(result) - build_bolus_model().true_values) < 3 * errors)


@pytest.mark.parametrize(
    ("build_model", "samples"),
    [
        (build_linear_model, 200),
        (build_mixture_model, 1000),
        (build_logistic_model, 200),
        (build_bolus_model, 1000),
        (build_ode_bolus_model, 1000),
    ],
)
def test_the_covariance_step_finds_r_and_s(tmp_path, build_model, samples):
    result = build_model().fit_model(
        tmp_path,
        make_estimation_record(build_model, f"METHOD=IMP NITER=10 ISAMPLE={samples}") + "\n$COVARIANCE",
    )
    free = np.ix_(~result.fixed, ~result.fixed)
    actual = result.covariance.r_matrix[free], result.covariance.s_matrix[free]
    for matrix, exact in zip(actual, build_model().compute_r_and_s(get_free_values(result)), strict=True):
        scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
        assert matrix / scale == pytest.approx(exact / scale, abs=0.12)


def build_inflated_omega_model():
    """The objective is concave in a variance that is over twice what the data show."""
    code = build_linear_model().code.replace("9 1.5 0.5", "10 2 1.5").replace("2 0.1 0.5", "5 0.2 0.25")
    return replace(build_linear_model(), code=code.replace("$SIGMA 0.5", "$SIGMA 0.25"))


def test_an_indefinite_r_is_forced_positive_definite_and_marked(tmp_path, capsys):
    steps = "$ESTIMATION METHOD=IMP EONLY=1 NITER=1 ISAMPLE=2000\n$COVARIANCE MATRIX=R"
    assert main(["run", str(build_inflated_omega_model().write_files(tmp_path, steps))]) == 0
    assert "standard errors are unreliable" in capsys.readouterr().out
    result = nmpy.read(tmp_path / "run.lst").final
    assert result.covariance.forced_definite
    values, vectors = np.linalg.eigh(build_linear_model().compute_r_and_s(get_free_values(result))[0])
    assert values[0] < 0
    errors = np.sqrt(vectors**2 @ (1 / np.abs(values)))
    assert result.covariance.standard_errors[~result.fixed] == pytest.approx(errors, rel=0.1)


@pytest.mark.parametrize(
    ("method", "option", "forced"),
    [
        ("IMP EONLY=1 NITER=0", "POSDEF=0", False),
        ("0 MAXEVAL=1", "", False),
        ("0 MAXEVAL=1", "POSDEF=3", True),
    ],
)
def test_posdef_overrides_the_default_of_the_method(tmp_path, method, option, forced):
    """The effect of X is b = THETA(3)², so d²OFV/dTHETA(3)² = 2 dOFV/db + 4b d²OFV/db².

    The OFV is c(b − 1.5)² plus a constant, which gives 4c(3b − 1.5): negative for b < 0.5.
    THETA(3) has no bounds, so no transformation changes that sign.
    """
    code = build_linear_model().code.replace("THETA(3)*X", "THETA(3)**2*X").replace("9 1.5 0.5", "10 2 0.001")
    steps = f"$ESTIMATION METHOD={method}\n$COVARIANCE UNCONDITIONAL {option}"
    covariance = replace(build_linear_model(), code=code).fit_model(tmp_path, steps).covariance
    assert covariance.forced_definite == forced
    assert covariance.indefinite == (covariance.matrix is None) == (not forced)


@pytest.mark.parametrize("options", [ITS, IMP, SAEM])
def test_estimates_with_a_prior_are_the_posterior_mode(tmp_path, options):
    def compute_penalty(values):
        omega = np.array([values[4:6], values[5:7]])
        return (values[0] - 9) ** 2 / 0.02 + 20 * (
            np.trace(0.5 * np.linalg.inv(omega)) + np.linalg.slogdet(omega)[1]
        )

    prior = "$PRIOR NWPRI\n$THETAP 9 FIX\n$THETAPV 0.02 FIX\n$OMEGAP BLOCK(2) 0.5 0 0.5 FIX\n$OMEGAPD 20 FIX"
    values = get_free_values(build_linear_model().fit_model(tmp_path, f"{prior}\n$ESTIMATION {options}"))
    assert (
        build_linear_model().compute_objective(values)
        + compute_penalty(values)
        - build_linear_model().find_optimum(compute_penalty)[1]
        < 0.25
    )


@pytest.mark.parametrize(("options", "tolerance"), [(ITS, 1e-4), (IMP, 0.3), (SAEM, 0.3)])
def test_the_phi_file_holds_the_posterior_means_and_variances(tmp_path, options, tolerance):
    """PHI(1) includes MU_1. ETA(2) has no MU, so PHI(2) is the ETA itself."""
    model = build_linear_model()
    estimates = model.fit_model(tmp_path, f"$ESTIMATION {options}").estimates
    design = np.column_stack([np.ones_like(TIMES), TIMES])
    residuals = model.columns["DV"] - design @ estimates.theta[:2] - estimates.theta[2] * model.columns["X"]
    covariance = np.linalg.inv(np.linalg.inv(estimates.omega) + design.T @ design / estimates.sigma[0, 0])
    means = residuals @ design @ covariance / estimates.sigma[0, 0] + [estimates.theta[0], 0]
    labels = (tmp_path / "run.phi").read_text().splitlines()[1].split()
    table = np.loadtxt(tmp_path / "run.phi", skiprows=2)
    assert labels[2:7] == ["PHI(1)", "PHI(2)", "PHC(1,1)", "PHC(2,1)", "PHC(2,2)"]
    assert np.abs((table[:, 2:4] - means) / np.sqrt(covariance.diagonal())).max() < 1e-3 + tolerance
    assert table[:, 4:7].mean(axis=0) == pytest.approx(covariance[np.tril_indices(2)], rel=tolerance / 5)
