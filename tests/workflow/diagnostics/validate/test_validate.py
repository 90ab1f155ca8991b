import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import balanced_study as balanced
from support import bolus_study as bolus

import nmpy
from nmpy.cli import main

# The initial estimates of the balanced model, which is only evaluated.
MEAN, OMEGA, SIGMA = 5, 1, 2
VALUES = np.random.default_rng(0).normal(6, 2, (8, 4))
VALIDATION_DATA = pd.DataFrame(
    [(i + 1, j, value) for (i, j), value in np.ndenumerate(VALUES)], columns=["ID", "TIME", "DV"]
)


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    control = balanced.write_run_files(
        tmp_path_factory.mktemp("validate"), balanced.MODEL + "$ESTIMATION MAXEVAL=0\n"
    )
    nmpy.run(control)
    return control


def compute_posterior_mean(previous_values):
    return MEAN + OMEGA * (previous_values - MEAN).sum(axis=1) / (SIGMA + OMEGA * previous_values.shape[1])


def test_feedback_is_the_posterior_mean_given_earlier_observations(control):
    feedback = (
        nmpy.validate(control, VALIDATION_DATA)
        .tables["predictions"]["feedback"]
        .to_numpy()
        .reshape(VALUES.shape)
    )
    assert np.isnan(feedback[:, 0]).all()
    for count in (1, 2, 3):
        assert feedback[:, count] == pytest.approx(compute_posterior_mean(VALUES[:, :count]))


def test_feedback_uses_nothing_from_the_same_time(control):
    table = nmpy.validate(control, VALIDATION_DATA.assign(TIME=VALIDATION_DATA["TIME"] // 2)).tables[
        "predictions"
    ]
    feedback = table["feedback"].to_numpy().reshape(VALUES.shape)
    assert np.isnan(feedback[:, :2]).all()
    assert feedback[:, 3] == pytest.approx(compute_posterior_mean(VALUES[:, :2]))


def test_bias_and_precision_are_t_intervals_over_subjects(control):
    table = (
        nmpy.validate(control, VALIDATION_DATA)
        .tables["errors"]
        .set_index(["prediction", "measure"])
        .loc["population"]
    )
    for name, errors in (("error", MEAN - VALUES), ("relative error (%)", 100 * (MEAN / VALUES - 1))):
        for measure, power in (("mean", 1), ("root mean squared", 2)):
            means = (errors**power).mean(axis=1)
            expected = np.array([means.mean(), *stats.ttest_1samp(means, 0).confidence_interval()])
            actual = table.loc[f"{measure} {name}", ["value", "95% low", "95% high"]].to_numpy(float)
            assert actual == pytest.approx(expected if power == 1 else np.sqrt(expected.clip(0)))


def test_the_mean_weighted_residual_is_tested_over_subjects(control):
    """A subject's mean lies along the eigenvector of its covariance matrix with the value σ² + nω²."""
    means = (VALUES.mean(axis=1) - MEAN) / np.sqrt(SIGMA + 4 * OMEGA)
    (test,) = nmpy.validate(control, VALIDATION_DATA).tables["residuals"].to_dict("records")
    assert test["mean WRES"] == pytest.approx(means.mean())
    assert test["p"] == pytest.approx(stats.ttest_1samp(means, 0).pvalue)
    assert test["within 2 SD (%)"] == pytest.approx(
        100 * np.mean(abs(VALUES - MEAN) < 2 * np.sqrt(OMEGA + SIGMA))
    )


def test_a_significant_sd_of_wres_is_reported(control):
    """Deviations within a subject are weighted by σ alone, and these subjects' means are all MEAN."""
    deviations = 2 * (VALUES - VALUES.mean(axis=1, keepdims=True))
    result = nmpy.validate(control, VALIDATION_DATA.assign(DV=MEAN + deviations.ravel()))
    (test,) = result.tables["residuals"].to_dict("records")
    expected = deviations.std(ddof=1) / np.sqrt(SIGMA)
    variances = (deviations**2).mean(axis=1)
    half_width = stats.t(7).ppf(0.975) * stats.sem(variances) / variances.mean() / 2
    assert [test[name] for name in ("SD 95% low", "SD of WRES", "SD 95% high")] == pytest.approx(
        expected * np.exp([-half_width, 0, half_width])
    )
    assert result.summary["SD of WRES (all)"].startswith(f"{expected:.4g} (95% interval")
    assert any(notice.startswith("SD of WRES (all) is") for notice in result.notices)


@pytest.mark.parametrize("is_log", [False, True])
def test_bands_come_from_the_models_variance(tmp_path, is_log):
    transform, error = (
        (bolus.log_transform_dv, bolus.LOGARITHMIC) if is_log else (lambda data: data, bolus.PROPORTIONAL)
    )
    control, validation_data = (
        bolus.run_evaluation(tmp_path, transform(bolus.simulate_study(4)), error=error),
        bolus.simulate_study(3, seed=1),
    )
    table, rows = (
        nmpy.validate(control, transform(validation_data)).tables["predictions"],
        bolus.select_observations(validation_data),
    )
    decay, predicted = bolus.CL * rows["WT"] / 70 / bolus.V * rows["TIME"], bolus.compute_concentration(rows)
    relative = np.sqrt(decay**2 * bolus.OMEGAS[0] + (decay - 1) ** 2 * bolus.OMEGAS[1] + bolus.SIGMA)
    for name, count in (("low", -2), ("PRED", 0), ("high", 2)):
        factor = np.exp(count * relative) if is_log else 1 + count * relative
        assert table[name].to_numpy() == pytest.approx((predicted * factor).to_numpy())
    assert table["DV"].to_numpy() == pytest.approx(rows["DV"].to_numpy())


def test_wres_includes_the_interaction_of_the_fit(tmp_path):
    """With one observation for each subject, WRES divides by √(g′Ωg + σ²(f² + g′Ωg))."""
    data = bolus.simulate_study(4).query("TIME in (0, 24)")
    table = nmpy.validate(bolus.run_evaluation(tmp_path, data), data).tables["predictions"]
    rows = bolus.select_observations(data)
    decay = bolus.CL * rows["WT"] / 70 / bolus.V * rows["TIME"]
    between = decay**2 * bolus.OMEGAS[0] + (decay - 1) ** 2 * bolus.OMEGAS[1]
    expected = (rows["DV"] / bolus.compute_concentration(rows) - 1) / np.sqrt(
        between + bolus.SIGMA * (1 + between)
    )
    assert table["WRES"].to_numpy() == pytest.approx(expected.to_numpy())


def test_the_command_resolves_data_from_the_working_directory(control, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["validate", str(control), "data.csv"]) == 2
    assert "there is no data file data.csv" in capsys.readouterr().err
    VALIDATION_DATA.to_csv("data.csv", index=False)
    assert main(["validate", str(control), "data.csv"]) == 0
    written = pd.read_csv(control.with_suffix(".validate.predictions.csv"))
    assert written["DV"].to_numpy() == pytest.approx(VALUES.ravel())
