import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import balanced_study as balanced
from support import bolus_study as bolus

import nmpy
from nmpy.cli import main
from nmpy.workflow.common.fitted_model import load_model
from nmpy.workflow.diagnostics.records import annotate_records
from nmpy.workflow.diagnostics.vpc.simulation import remove_censoring
from nmpy.workflow.diagnostics.vpc.statistics import compute_bin_edges


def compute_bins(control, samples=200, **options):
    return nmpy.vpc(control, samples=samples, threads=1, **options).tables["bins"]


def get_statistic(table, name, column="observed"):
    return table.loc[table["statistic"] == name, column].to_numpy()


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    return bolus.run_evaluation(tmp_path_factory.mktemp("vpc"), bolus.simulate_study())


def test_observed_percentiles_by_stratum_and_nominal_time(control):
    table = compute_bins(control, 20, stratify=["dose"])
    groups = bolus.select_observations(bolus.simulate_study()).groupby(["DOSE", "TIME"])["DV"]
    assert list(table["stratum"].unique()) == ["DOSE 100", "DOSE 300"]
    for percentile in (5, 50, 95):
        assert get_statistic(table, f"{percentile}%") == pytest.approx(
            groups.quantile(percentile / 100).to_numpy()
        )


def test_a_true_model_covers_at_the_stated_level(tmp_path):
    """A study's 27 statistics are correlated, so the fraction over 12 studies has an SD of about 0.05."""
    tables = [
        compute_bins(bolus.run_evaluation(tmp_path, bolus.simulate_study(seed=seed)), 100, level=80)
        for seed in range(12)
    ]
    assert pd.concat(tables)["outside"].mean() == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize("misspecification", [{"cl": 8}, {"omegas": (0.9, 0.4)}])
def test_a_misspecified_model_has_low_coverage(tmp_path, misspecification):
    assert (
        compute_bins(bolus.run_evaluation(tmp_path, bolus.simulate_study(), **misspecification))[
            "outside"
        ].mean()
        > 0.4
    )


def test_the_interval_of_a_median_is_that_of_the_order_statistic(tmp_path):
    """The median of five N(5, 3) values lies at the quantile that a beta(3, 3) variable gives."""
    control = balanced.write_run_files(tmp_path, balanced.MODEL + "$ESTIMATION MAXEVAL=0\n")
    nmpy.run(control)
    table = compute_bins(control, 2000, bins=3, percentiles=[50], level=80)
    expected = stats.norm(5, 3**0.5).ppf(stats.beta(3, 3).ppf([0.1, 0.5, 0.9]))
    assert table[["low", "median", "high"]].mean().to_numpy() == pytest.approx(expected, abs=0.1)


def test_prediction_correction_scales_by_the_bins_median_prediction(control):
    rows = bolus.select_observations(bolus.simulate_study())
    predicted, late = bolus.compute_concentration(rows), rows["TIME"] > 5
    corrected = rows["DV"] * predicted.groupby(late).transform("median") / predicted
    table = compute_bins(control, 20, corrected=True, bins=[5])
    assert get_statistic(table, "95%") == pytest.approx(corrected.groupby(late).quantile(0.95).to_numpy())


def test_prediction_correction_shifts_logarithms(tmp_path):
    data = bolus.log_transform_dv(bolus.simulate_study())
    rows = bolus.select_observations(data)
    predicted = np.log(bolus.compute_concentration(rows))
    table = compute_bins(
        bolus.run_evaluation(tmp_path, data, error=bolus.LOGARITHMIC), 20, corrected=True, bins=1
    )
    assert get_statistic(table, "5%") == pytest.approx(
        (rows["DV"] - predicted + predicted.median()).quantile(0.05)
    )


def test_censored_records_are_simulated_as_concentrations(tmp_path):
    data = bolus.censor_observations(bolus.simulate_study())
    control = bolus.run_evaluation(tmp_path, data, error=bolus.CENSORING, method="METHOD=1 INTER LAPLACE")
    with pytest.raises(nmpy.InputError, match="--lloq"):
        compute_bins(control)
    result = nmpy.vpc(control, samples=200, lloq=bolus.LIMIT, log=True)
    table, fractions = result.tables["bins"], bolus.select_observations(data).groupby("TIME")["BLQ"].mean()
    large = (
        bolus.select_observations(bolus.censor_observations(bolus.simulate_study(4000, seed=1)))
        .groupby("TIME")["BLQ"]
        .mean()
    )
    assert get_statistic(table, "share censored") == pytest.approx(fractions.to_numpy())
    assert get_statistic(table, "share censored", "median") == pytest.approx(large.to_numpy(), abs=0.05)
    assert list(np.isnan(get_statistic(table, "5%"))) == list(fractions > 1 / 40)
    assert list(result.figures) == ["vpc", "censored"]
    assert not result.notices


def test_uncensoring_keeps_a_covariate_that_the_condition_also_tests(tmp_path):
    data = bolus.simulate_study(4).assign(BLQ=lambda rows: (rows["TIME"] == 0.5).astype(int))
    error = bolus.CENSORING.replace("BLQ.EQ.0", "BLQ.EQ.0.OR.WT.GT.200")
    model = load_model(bolus.write_run_files(tmp_path, data, error=error, method="METHOD=1 INTER LAPLACE"))
    records = annotate_records(model.problem, model.data)
    result = remove_censoring(model.problem.code, records, records.observations["BLQ"] == 1)
    assert not result.get_column("BLQ").any()
    assert list(result.get_column("WT")) == list(data["WT"])


def test_correlated_errors_are_drawn_without_a_call_of_simeps(tmp_path):
    """Without them, every value would be near 5."""
    code = """$ABBREVIATED DECLARE DOWHILE J
$PRED
J = 1
DO WHILE (J.LE.TIME + 1)
  CORRL2(J,1) = 0.5**(TIME + 1 - J)
  J = J + 1
ENDDO
Y = THETA(1) + ETA(1) + EPS(1)
"""
    parameters = "$THETA 5\n$OMEGA 0.0001\n$SIGMA 4\n$ESTIMATION MAXEVAL=0\n"
    control = balanced.write_run_files(tmp_path, balanced.HEADER + code + parameters)
    nmpy.run(control)
    assert (compute_bins(control, percentiles=[95], bins=1)["median"] > 6.5).all()


def test_redrawing_after_a_failure_at_a_simulated_eta_is_reported(tmp_path):
    code = "$PRED\nIF (ETA(1).LT.-2) EXIT 1 1\nY = THETA(1) + ETA(1) + EPS(1)\n"
    control = balanced.write_run_files(
        tmp_path, f"{balanced.HEADER}{code}{balanced.PARAMETERS}$ESTIMATION MAXEVAL=0\n"
    )
    nmpy.run(control)
    (notice,) = nmpy.vpc(control, samples=200, threads=1).notices
    assert "simulated again" in notice


def test_the_seed_determines_the_result(control):
    assert compute_bins(control, 20, seed=7).equals(compute_bins(control, 20, seed=7))
    assert not compute_bins(control, 20, seed=7).equals(compute_bins(control, 20, seed=8))


def test_automatic_bins_fall_in_the_gaps_between_visits():
    visits = np.array([1, 2, 4, 8, 24, 48])
    times = np.repeat(visits, 16) * np.random.default_rng(0).uniform(0.9, 1.1, 96)
    assert list(np.searchsorted(compute_bin_edges(times), times)) == list(np.repeat(range(6), 16))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--samples", "3"], "samples must be from 20"),
        (["--stratify", "SEX"], "no item SEX"),
        (["--x", "DV"], "cannot define bins"),
        (["--stratify", "ID,TIME"], "360 strata"),
        (["--percentiles", "50,100"], "between 0 and 100"),
        (["--output", "data.csv"], "must end in .html"),
    ],
)
def test_invalid_options_are_rejected(control, capsys, arguments, message):
    assert main(["vpc", str(control), *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_command_writes_its_page_and_csv_file(control):
    assert main(["vpc", str(control), "--samples", "20", "--edges", "3,10", "--x", "TAD"]) == 0
    assert list(pd.read_csv(control.with_suffix(".vpc.bins.csv"))["to"].unique()) == [2, 9, 24]
    assert "data:image/png" in control.with_suffix(".vpc.html").read_text(encoding="utf-8")
