import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import bolus_study as bolus

import nmpy
from nmpy.cli import main
from nmpy.workflow.common.fitted_model import load_model
from nmpy.workflow.diagnostics.doses import TIME_AFTER_DOSE
from nmpy.workflow.diagnostics.records import annotate_records


def run_explore(directory, data, **options):
    return nmpy.explore(bolus.write_run_files(directory, data, **options), threads=1).tables


def test_summaries_count_each_subject_once(tmp_path):
    data = bolus.simulate_study(10).drop(index=[5, 6, 7])
    actual, subjects = run_explore(tmp_path, data), data.groupby("ID").first()
    weight = actual["population"].set_index("quantity").loc["WT"]
    assert list(weight[["count", "mean", "median"]]) == pytest.approx(
        [10, *subjects["WT"].agg(["mean", "median"])]
    )
    assert actual["correlations"].loc[0, "DOSE"] == pytest.approx(
        stats.spearmanr(subjects[["WT", "DOSE"]])[0]
    )
    assert list(actual["sampling"].loc[0, ["min", "max"]]) == [6, 9]
    assert actual["doses"].set_index("quantity").loc["total amount per subject", "mean"] == 200


def test_missing_covariates_are_excluded_from_the_summary(tmp_path):
    data = bolus.simulate_study(4).assign(AGE=lambda rows: rows["ID"].map({1: 20, 2: -99, 3: 30, 4: 70}))
    age = run_explore(tmp_path, data)["population"].set_index("quantity").loc["AGE"]
    assert list(age[["count", "mean", "min"]]) == [3, 40, 20]


@pytest.mark.parametrize("is_log", [False, True])
def test_noncompartmental_analysis_is_exact_for_one_exponential(tmp_path, is_log):
    data = bolus.simulate_study(4, noise_scale=0)
    options = {"error": bolus.LOGARITHMIC} if is_log else {}
    table = run_explore(tmp_path, bolus.log_transform_dv(data) if is_log else data, **options)["nca_subjects"]
    assert table["CL/F"].to_numpy() == pytest.approx(
        bolus.CL * data.groupby("ID")["WT"].first().to_numpy() / 70
    )
    assert table["Vz/F"].to_numpy() == pytest.approx(bolus.V)


def build_dataset(rows):
    data = pd.DataFrame(rows, columns=["ID", "TIME", "EVID", "AMT", "RATE", "II", "ADDL", "DV"])
    return data.assign(WT=70)


def test_a_rising_curve_starts_at_zero_and_ends_before_the_next_dose(tmp_path):
    samples = [
        (1, time, 0, 0, 0, 0, 0, value) for time, value in [(1, 6), (2, 8), (3, 4), (4, 2), (5, 1), (7, 9)]
    ]
    (row,) = run_explore(tmp_path, build_dataset([(1, 0, 1, 100, 50, 6, 1, 0), *samples]))[
        "nca_subjects"
    ].to_dict("records")
    assert (row["Cmax"], row["Tmax"], row["half-life"]) == pytest.approx((8, 2, 1))
    assert row["AUC"] == pytest.approx(3 + 7 + 8 / np.log(2))


def test_censored_values_are_excluded_from_nca(tmp_path):
    data = bolus.censor_observations(bolus.simulate_study(4, noise_scale=0))
    table = run_explore(tmp_path, data, error=bolus.CENSORING, method="METHOD=1 INTER LAPLACE")[
        "nca_subjects"
    ]
    assert data["BLQ"].any()
    assert table["Vz/F"].to_numpy() == pytest.approx(bolus.V)


def test_the_pooled_fit_is_least_squares(tmp_path):
    """With one weight, the logarithm of the concentration is a line in time."""
    data = bolus.log_transform_dv(bolus.simulate_study(10)).assign(WT=70)
    rows = bolus.select_observations(data)
    slope, intercept = np.polyfit(rows["TIME"], rows["DV"] - np.log(rows["DOSE"]), 1)
    pooled = run_explore(tmp_path, data, error=bolus.LOGARITHMIC, cl=1)["pooled"]["pooled"]
    assert list(pooled) == pytest.approx([-slope * np.exp(-intercept), np.exp(-intercept)], rel=1e-3)


def test_time_after_dose_follows_additional_doses_and_resets(tmp_path):
    def build_samples(subject, *times):
        return [(subject, time, 0, 0, 0, 0, 0, 1) for time in times]

    mornings, evenings = (1, 0, 1, 100, 0, 24, 2, 0), (1, 12, 1, 50, 0, 24, 1, 0)
    rows = [*build_samples(1, 0), mornings, *build_samples(1, 0), evenings, *build_samples(1, 24, 25, 37, 70)]
    rows += [(1, 80, 3, 0, 0, 0, 0, 0), *build_samples(1, 81), *build_samples(2, 30)]
    model = load_model(bolus.write_run_files(tmp_path, build_dataset(rows)))
    actual = annotate_records(model.problem, model.data).observations.fillna(-1)
    assert list(actual[TIME_AFTER_DOSE]) == [-1, 0, 12, 1, 1, 22, -1, -1]
    assert list(actual["last dose"]) == [-1, 100, 50, 100, 50, 100, -1, -1]


def test_the_index_plot_title_identifies_an_outlier(tmp_path):
    data = bolus.simulate_study(10)
    data.loc[63, "DV"] = 250
    assert (
        nmpy.explore(bolus.write_run_files(tmp_path, data)).figures["index"].axes[0].get_title()
        == "250 at ID 7"
    )


def test_the_command_needs_no_fit_and_backs_up_an_existing_file(tmp_path):
    control = bolus.write_run_files(tmp_path, bolus.simulate_study(4))
    (tmp_path / "run1.explore.html").write_text("mine")
    assert main(["explore", str(control)]) == 0
    contents = sorted(path.read_text(encoding="utf-8")[:4] for path in tmp_path.rglob("run1.explore.html"))
    assert contents == ["<!DO", "mine"]
