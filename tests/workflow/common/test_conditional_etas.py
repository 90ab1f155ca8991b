"""`RunResult.etas` against the closed-form posterior mode of a random intercept."""

import numpy as np
import pandas as pd
import pytest
from support import balanced_study as balanced
from support.balanced_study import MODEL, write_run_files

import nmpy

ETA_TABLE = "$TABLE ID ETA1 NOPRINT FILE=patab\n"


def compute_modes(result, values=balanced.VALUES):
    mean, sigma, omega = result.estimates["estimate"]
    return omega / (omega + sigma / values.shape[1]) * (values.mean(axis=1) - mean)


@pytest.mark.parametrize("step", ["$ESTIMATION\n", "$ESTIMATION POSTHOC\n", "$ESTIMATION MAXEVAL=0\n", ""])
def test_run_and_read_give_the_conditional_estimates_under_fo(tmp_path, step):
    result = nmpy.run(write_run_files(tmp_path, MODEL + step))
    assert result.etas["ETA(1)"].to_numpy() == pytest.approx(compute_modes(result), abs=1e-5)
    if step:
        pd.testing.assert_frame_equal(nmpy.read(result.listing).etas, result.etas, atol=1e-4)
        assert not np.loadtxt(tmp_path / "run1.phi", skiprows=2)[:, 2].any()


def test_a_new_subject_has_conditional_estimates_under_fo(tmp_path):
    control = write_run_files(tmp_path, MODEL + "$ESTIMATION\n")
    data = pd.DataFrame({"ID": 77, "TIME": [0, 1], "DV": [8.0, 10.0]})
    result = nmpy.run(control, data=data, search=False)
    assert result.etas.loc[77, "ETA(1)"] == pytest.approx(1 / (1 + 2 / 2) * (9 - 5))


def test_each_step_has_its_own_conditional_estimates(tmp_path):
    result = nmpy.run(
        write_run_files(tmp_path, MODEL + "$ESTIMATION MAXEVAL=0\n$ESTIMATION METHOD=1 MAXEVAL=99\n")
    )
    for first in (result.step(0), nmpy.read(result.listing).step(0)):
        assert first.etas["ETA(1)"].to_numpy() == pytest.approx(0.6 * (balanced.VALUES.mean(axis=1) - 5))


def test_read_uses_the_tabled_posthoc_estimates_without_the_data(tmp_path):
    result = nmpy.run(write_run_files(tmp_path, MODEL + "$ESTIMATION POSTHOC\n" + ETA_TABLE))
    (tmp_path / "data.csv").unlink()
    etas = nmpy.read(result.listing).etas["ETA(1)"]
    assert etas.to_numpy() == pytest.approx(compute_modes(result), rel=1e-4)


def test_read_gives_nan_if_the_data_were_edited(tmp_path):
    result = nmpy.run(write_run_files(tmp_path, MODEL + "$ESTIMATION\n" + ETA_TABLE))
    (tmp_path / "data.csv").write_text(balanced.DATA.replace("9.0", "19.0"))
    with pytest.warns(UserWarning, match="data were edited"):
        etas = nmpy.read(result.listing).etas
    assert etas["ETA(1)"].isna().all()
    assert etas["OBJ"].sum() == pytest.approx(result.ofv)


def test_read_subtracts_mu_from_the_phis_of_an_em_method(tmp_path):
    text = MODEL.replace("Y = THETA(1)", "MU_1 = THETA(1)\nY = MU_1") + "$ESTIMATION METHOD=ITS NITER=50\n"
    result = nmpy.read(nmpy.run(write_run_files(tmp_path, text)).listing)
    assert result.etas["ETA(1)"].to_numpy() == pytest.approx(compute_modes(result), abs=1e-3)
