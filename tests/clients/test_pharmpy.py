"""Unmodified Pharmpy drives the `nmpy` on PATH. Run by .ci/clients, in an environment that holds Pharmpy.

Expected values are the results by NONMEM that Pharmpy ships with its example.
"""

import subprocess
from importlib import import_module
from urllib.error import URLError

import pytest

pytestmark = [pytest.mark.clients, pytest.mark.filterwarnings("ignore::Warning:pharmpy")]

# The default dispatcher, dask, would open a dashboard to the network.
CONFIGURATION = """[pharmpy]
dispatcher=local_serial
[pharmpy.plugins.nonmem]
default_nonmem_path={home}
"""


def reject_network_request(*arguments):
    raise URLError("tests use no network")


@pytest.fixture(scope="module")
def pharmpy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pharmpy")
    subprocess.run(["nmpy", "nmfe-home", directory / "home"], check=True)
    (directory / "pharmpy.conf").write_text(CONFIGURATION.format(home=directory / "home"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PHARMPYCONFIGPATH", str(directory))  # read on import
        patch.setattr(
            "urllib.request.OpenerDirector.open", reject_network_request
        )  # its reports download scripts
        patch.chdir(directory)
        import_module("pharmpy.modeling")
        import_module("pharmpy.tools")
        assert import_module("pharmpy").conf.dispatcher == "local_serial"
        yield import_module("pharmpy")


@pytest.fixture(scope="module")
def model(pharmpy):
    return pharmpy.modeling.load_example_model("pheno")


@pytest.fixture(scope="module")
def nonmem_results(pharmpy):
    return pharmpy.tools.load_example_modelfit_results("pheno")


@pytest.fixture(scope="module")
def fit(pharmpy, model):
    return pharmpy.tools.fit(model)


def test_the_status_is_read(fit, nonmem_results):
    assert fit.ofv == pytest.approx(nonmem_results.ofv, abs=1e-3)
    assert fit.minimization_successful and fit.covstep_successful
    assert (fit.termination_cause, fit.warnings) == (None, [])
    assert fit.log.to_dataframe().empty
    assert fit.significant_digits >= 3 and fit.function_evaluations > 0
    assert fit.ofv_iterations.iloc[0] == pytest.approx(nonmem_results.ofv_iterations.iloc[0], abs=1e-3)


def test_every_result_that_nonmem_provides_is_present(fit, nonmem_results):
    expected_names = {name for name, value in vars(nonmem_results).items() if value is not None}
    assert {name for name in expected_names if getattr(fit, name) is None} == set()


@pytest.mark.parametrize(
    ("name", "tolerance"),  # as a fraction of each column's largest value
    [
        ("parameter_estimates", 1e-3),
        ("parameter_estimates_sdcorr", 1e-3),
        ("relative_standard_errors", 0.02),
        ("standard_errors", 0.02),
        ("standard_errors_sdcorr", 0.02),
        ("covariance_matrix", 0.05),
        ("correlation_matrix", 0.05),
        ("precision_matrix", 0.05),
        ("individual_ofv", 0.005),
        ("individual_estimates", 0.005),
        ("predictions", 0.005),
        ("residuals", 0.005),
    ],
)
def test_a_result_matches_nonmem(fit, nonmem_results, name, tolerance):
    actual, expected = getattr(fit, name), getattr(nonmem_results, name)
    assert actual.shape == expected.shape
    assert ((actual - expected).abs() <= tolerance * expected.abs().max()).all(axis=None)


def test_each_subjects_covariance_matches_nonmem(fit, nonmem_results):
    for subject, expected in nonmem_results.individual_estimates_covariance.items():
        actual = fit.individual_estimates_covariance[subject]
        assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01 * expected.max(axis=None))


def test_a_bootstrap_completes(pharmpy, model, fit):
    samples = pharmpy.tools.run_bootstrap(model, fit, samples=3, seed=1).parameter_estimates
    assert len(samples.dropna().drop_duplicates()) == 3
    assert ((samples - fit.parameter_estimates).abs() < 5 * fit.standard_errors).all(axis=None)


def test_a_covariate_search_finds_the_effect_of_weight_on_volume(pharmpy, model):
    base = pharmpy.modeling.remove_covariate_effect(model, "VC", "WGT")
    search_result = pharmpy.tools.run_covsearch(
        base,
        pharmpy.tools.fit(base),
        "COVARIATE?(VC, WGT, [LIN, POW])",
        algorithm="scm-forward",
        max_steps=1,
    )
    assert search_result.summary_models["minimization_successful"].all()
    assert list(search_result.summary_tool["dofv"] > 50) == [
        False,
        True,
        True,
    ]  # the base, and each candidate
    assert pharmpy.modeling.has_covariate_effect(search_result.final_model, "VC", "WGT")
