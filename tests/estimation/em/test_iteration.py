"""Termination, reproducibility and chaining of EM steps."""

from dataclasses import replace

import numpy as np
import pytest
from estimation.em.reference_models import (
    build_bolus_model,
    build_linear_model,
    build_mixture_model,
    get_free_values,
)

from nmpy.common.errors import InputError
from nmpy.estimation.em.convergence import ConvergenceTest
from nmpy.estimation.em.iteration import EmIterations
from nmpy.estimation.em.settings import EmSettings
from nmpy.model.load import load_stream
from nmpy.model.methods import Method
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.results.estimation import Status

SHORT_RUN_OPTIONS = "NITER=3 NBURN=5 ISAMPLE=20"


@pytest.mark.parametrize("method", ["IMP", "SAEM"])
def test_results_depend_on_the_seed_but_not_on_the_thread_count(tmp_path, method):
    def compute_results(seed, threads):
        result = build_mixture_model().fit_model(
            tmp_path, f"$ESTIMATION METHOD={method} {SHORT_RUN_OPTIONS} SEED={seed}", threads=threads
        )
        return [result.objective, *get_free_values(result), *result.individuals.etas.ravel()]

    assert compute_results(1, 1) == compute_results(1, 3) != compute_results(2, 1)


@pytest.mark.parametrize(
    ("options", "status", "line"),
    [
        ("METHOD=IMP NITER=12", Status.NOT_TESTED, "OPTIMIZATION WAS NOT TESTED FOR CONVERGENCE"),
        ("METHOD=IMP NITER=5 CTYPE=3", Status.OUT_OF_EVALUATIONS, "OPTIMIZATION WAS NOT COMPLETED"),
        ("METHOD=IMP NITER=80 CTYPE=3", Status.CONVERGED, "OPTIMIZATION WAS COMPLETED"),
        ("METHOD=ITS AUTO=1", Status.CONVERGED, "OPTIMIZATION WAS COMPLETED"),
        (
            "METHOD=SAEM NBURN=20 NITER=5 CTYPE=3",
            Status.OUT_OF_EVALUATIONS,
            "\n STOCHASTIC PORTION WAS NOT COMP",
        ),
        ("METHOD=SAEM NBURN=900 NITER=5 CTYPE=3", Status.CONVERGED, "\n STOCHASTIC PORTION WAS COMPLETED"),
    ],
)
def test_convergence_is_reported_only_if_the_ctype_test_passes(tmp_path, options, status, line):
    assert build_linear_model().fit_model(tmp_path, f"$ESTIMATION {options}").termination.status is status
    assert line in (tmp_path / "run.lst").read_text()


def test_an_unconverged_variance_is_reported_by_name(tmp_path):
    start = {"OMEGA(2,2)": 1e-3, "OMEGA(2,1)": 0.0001}
    result = build_linear_model().fit_model(
        tmp_path, "$ESTIMATION METHOD=ITS NITER=10 CTYPE=3", initial=start
    )
    assert result.termination.status is Status.OUT_OF_EVALUATIONS
    assert "OMEGA(2,2)" in result.termination.unconverged_parameters


def test_an_exponential_decrease_is_not_convergence(tmp_path):
    space = ParameterSpace(
        load_stream(build_linear_model().write_files(tmp_path, "$ESTIMATION METHOD=IMP")).problems[0]
    )
    test = ConvergenceTest(EmSettings(Method.IMP, ctype=3, cinterval=1), space, digits=3)
    decreasing = [test.check_convergence(space.initial, 1000 * 0.3**number) for number in range(10)]
    stationary = [test.check_convergence(space.initial, 0.1 * (-1) ** number) for number in range(10)]
    assert not any(decreasing)
    assert stationary[-1]


@pytest.mark.parametrize("method", ["ITS", "IMP", "IMPMAP", "DIRECT", "SAEM"])
def test_an_evaluation_preserves_the_estimates(tmp_path, method):
    result = build_bolus_model().fit_model(tmp_path, f"$ESTIMATION METHOD={method}", search=False)
    assert result.termination.status is Status.EVALUATED
    assert get_free_values(result).tolist() == [3, 20, 0.5, 0.2]
    assert "OPTIMIZATION WAS COMPLETED" not in (tmp_path / "run.lst").read_text()


def test_each_step_starts_from_the_previous_estimates(tmp_path):
    steps = "$ESTIMATION METHOD=1\n$ESTIMATION METHOD=IMP EONLY=1 NITER=1\n$ESTIMATION METHOD=1 MAXEVAL=0"
    assert build_linear_model().fit_model(tmp_path, steps).objective == pytest.approx(
        build_linear_model().find_optimum()[1], abs=0.01
    )


@pytest.mark.parametrize(("fnleta", "is_mode"), [(0, False), (1, True)])
def test_tables_hold_the_modes_unless_fnleta_is_zero(tmp_path, fnleta, is_mode):
    table = "\n$TABLE ETA1 FIRSTONLY NOAPPEND NOPRINT FILE=etas"
    modes = (
        build_bolus_model().fit_model(tmp_path, "$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0").individuals.etas
    )
    result = build_bolus_model().fit_model(
        tmp_path, f"$ESTIMATION METHOD=IMP EONLY=1 NITER=0 FNLETA={fnleta}{table}"
    )
    expected = modes if is_mode else result.individuals.etas
    assert np.abs(modes - result.individuals.etas).max() > 0.01
    assert np.loadtxt(tmp_path / "etas", skiprows=2) == pytest.approx(expected[:, 0], abs=2e-4)


@pytest.mark.filterwarnings("ignore:run.lst and its side files")
def test_an_interrupt_keeps_the_completed_iterations(tmp_path, monkeypatch):
    report_iteration = EmIterations._report_iteration

    def raise_interrupt(iterations, number):
        report_iteration(iterations, number)
        if number == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(EmIterations, "_report_iteration", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        build_linear_model().fit_model(tmp_path, "$ESTIMATION METHOD=IMP PRINT=1")
    listing = (tmp_path / "run.lst").read_text()
    assert listing.count(" iteration ") == 3
    assert "PRIOR TO USER INTERRUPT" in listing


def test_an_estimate_stays_just_inside_its_bound(tmp_path):
    bounded = replace(
        build_linear_model(), code=build_linear_model().code.replace("$THETA 9 ", "$THETA (0, 9, 9.5) ")
    )
    result = bounded.fit_model(tmp_path, "$ESTIMATION METHOD=ITS NITER=60")
    assert 9.499 < result.estimates.theta[0] < 9.5
    assert result.termination.status is Status.NOT_TESTED
    assert result.termination.near_boundary == ("THETA1",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("BAYES", "BAYES"), ("IMP CALPHA=0", "CALPHA"), ("SAEM IACCEPT=2", "IACCEPT"), ("IMP DF=99999", "DF")],
)
def test_an_unsupported_option_is_rejected_by_name(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        build_linear_model().fit_model(tmp_path, f"$ESTIMATION METHOD={options}")
