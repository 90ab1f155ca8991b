"""Every example loads, and those with simulated data recover the true parameter values."""

import runpy

import numpy as np
import pandas as pd
import pytest
from support.example_runs import ESTIMATES, EXAMPLES, STANDARD_ERRORS, copy_example, run_example

from nmpy.data import read_dataset
from nmpy.model import load_stream

SIMULATE = runpy.run_path(str(EXAMPLES / "simulate.py"))
TRUTHS = SIMULATE["TRUTHS"]
STREAMS = sorted(path.relative_to(EXAMPLES).as_posix() for path in EXAMPLES.glob("*/*.ctl"))


@pytest.mark.parametrize("name", STREAMS)
def test_an_example_loads_without_a_notice(name):
    path = EXAMPLES / name
    (problem,) = load_stream(path).problems
    data = read_dataset(problem.input, problem.data, problem.data_requirements, path.parent)
    assert data.observed.any()
    assert problem.notices + data.notices == ()


def test_simulated_data_match_the_script_output(tmp_path):
    SIMULATE["write_all"](tmp_path)
    written = sorted(tmp_path.glob("*/*.csv"))
    assert len(written) == len(SIMULATE["STUDIES"])
    for path in written:
        committed = pd.read_csv(EXAMPLES / path.relative_to(tmp_path), na_values=".")
        pd.testing.assert_frame_equal(committed, pd.read_csv(path, na_values="."), rtol=2e-3)


@pytest.mark.parametrize("name", TRUTHS)
def test_a_fit_recovers_the_true_values(name, tmp_path):
    """Within 3.5 standard errors, which must be small enough to distinguish the value from 0."""
    truth = TRUTHS[name]
    true_values = {f"THETA{number}": value for number, value in enumerate(truth.theta, 1)}
    for matrix, diagonal in (("OMEGA", truth.omega), ("SIGMA", truth.sigma)):
        true_values |= {f"{matrix}({number},{number})": value for number, value in enumerate(diagonal, 1)}
    example_run = run_example(copy_example(name, tmp_path))
    estimates, errors = example_run.read_ext_row(ESTIMATES), example_run.read_ext_row(STANDARD_ERRORS)
    for label, value in true_values.items():
        if estimates[label] != value:  # a fixed value has no standard error
            assert abs(estimates[label] - value) < 3.5 * errors[label], label
            assert errors[label] < 0.5 * abs(value), label


def test_theophylline_agrees_with_each_subjects_own_area_under_the_curve(tmp_path):
    data = pd.read_csv(EXAMPLES / "theophylline/theophylline.csv", na_values=".")
    clearances = []
    for _, subject in data.groupby("ID"):
        time, concentration = subject.TIME.to_numpy(), subject.DV.fillna(0).to_numpy()
        elimination_rate = -np.polyfit(time[-3:], np.log(concentration[-3:]), 1)[0]
        area = np.trapezoid(concentration, time) + concentration[-1] / elimination_rate
        clearances.append(subject.AMT.iloc[0] / area / (subject.WT.iloc[0] / 70) ** 0.75)
    estimates = run_example(copy_example("theophylline/population", tmp_path)).read_ext_row(ESTIMATES)
    assert estimates["THETA2"] == pytest.approx(np.exp(np.log(clearances).mean()), rel=0.1)


def test_the_type_one_error_study_fits_nested_models_to_the_same_trials(tmp_path):
    read_objectives = runpy.run_path(str(EXAMPLES / "type_one_error/rejections.py"))["read_objectives"]
    objectives_by_model = {}
    for model in ("reduced", "full"):
        stream = copy_example(f"type_one_error/{model}", tmp_path)
        stream.write_text(stream.read_text().replace("SUBPROBLEMS=200", "SUBPROBLEMS=30"))
        objectives_by_model[model] = read_objectives(run_example(stream).stream.with_suffix(".ext"))
    decreases = objectives_by_model["reduced"] - objectives_by_model["full"]
    assert decreases.shape == (30, 2)
    assert decreases.min() > -0.01
    # Under FOCE a decrease is chi-square with mean 1 and variance 2, so the mean of 30 has an SD of 0.26.
    assert 0.3 < decreases[:, 1].mean() < 1.9
