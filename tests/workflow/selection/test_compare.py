import math
import os

import pandas as pd
import pytest
from support.linear_study import (
    SUBJECT_COUNT,
    VISIT_COUNT,
    compute_minimum_ofv,
    compute_subject_means,
    simulate_study,
    write_run_files,
)

import nmpy
from nmpy.cli import main
from nmpy.workflow.common.output_files import save_csv

RENUMBERED = "B = THETA(3) + THETA(1)*X + THETA(2)*Z\nY = B + ETA(1) + EPS(1)"


def fit_model(directory, name, **settings):
    nmpy.run(path := write_run_files(directory, name, **settings))
    return path


def compare_last_fit(*paths):
    return nmpy.compare(*paths).tables["fits"].iloc[-1]


@pytest.fixture
def base_control(tmp_path):
    return fit_model(tmp_path, "flat")


def test_a_nested_pair_has_the_closed_form_statistics(base_control, tmp_path):
    row = compare_last_fit(base_control, fit_model(tmp_path, "sloped", theta="10 1"))
    ofv = compute_minimum_ofv(compute_subject_means("X"))
    ofv_decrease = compute_minimum_ofv() - ofv
    assert (row["parameters"], row["df"], row["note"]) == (4, 1, "")
    assert row["delta_ofv"] == pytest.approx(-ofv_decrease, abs=1e-3)
    assert row["p"] == pytest.approx(math.erfc(math.sqrt(ofv_decrease / 2)), rel=1e-3)
    assert row["aic"] == pytest.approx(ofv + 8, abs=1e-3)
    assert row["bic"] == pytest.approx(ofv + 4 * math.log(SUBJECT_COUNT * VISIT_COUNT), abs=1e-3)


def test_nesting_is_found_in_either_order_and_with_renumbered_thetas(base_control, tmp_path):
    row = compare_last_fit(fit_model(tmp_path, "both", code=RENUMBERED, theta="1 1 10"), base_control)
    ofv_decrease = compute_minimum_ofv() - compute_minimum_ofv(
        compute_subject_means("X"), compute_subject_means("Z")
    )
    assert row["df"] == -2
    assert row["p"] == pytest.approx(math.exp(-ofv_decrease / 2), rel=1e-3)


def test_non_nested_models_have_no_p_value(base_control, tmp_path):
    row = compare_last_fit(base_control, fit_model(tmp_path, "steep", theta="10 (0.5, 1)"))
    assert math.isnan(row["p"]) and row["df"] == 1
    assert "special case" in row["note"]


def test_a_variance_tested_at_zero_is_flagged(base_control, tmp_path):
    row = compare_last_fit(fit_model(tmp_path, "pooled", omega="0 FIX"), base_control)
    assert row["df"] == 1 and row["p"] < 1e-6
    assert "OMEGA(1,1) is tested at zero" in row["note"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"data": "IGNORE=(ID.EQ.3)"}, "data differ"), ({"estimation": "METHOD=0"}, "methods differ")],
)
def test_objectives_on_different_scales_are_not_compared(base_control, tmp_path, settings, reason):
    row = compare_last_fit(base_control, fit_model(tmp_path, "other", theta="10 1", **settings))
    assert row[["delta_ofv", "p", "delta_aic", "delta_bic"]].isna().all()
    assert reason in row["note"]


def test_an_edited_model_is_rejected_but_a_new_comment_is_not(base_control, tmp_path):
    other = fit_model(tmp_path, "sloped", theta="10 1")
    base_control.write_text(base_control.read_text().replace("$SIGMA 1", "$SIGMA  1 ; additive"))
    assert compare_last_fit(base_control, other)["df"] == 1
    base_control.write_text(base_control.read_text().replace("0 FIX", "2 FIX"))
    with pytest.raises(nmpy.InputError, match="model was edited"):
        nmpy.compare(base_control, other)


def test_edited_data_are_rejected_but_a_new_date_is_not(base_control, tmp_path):
    other, file, data = fit_model(tmp_path, "sloped", theta="10 1"), tmp_path / "study.csv", simulate_study()
    later = (file.stat().st_mtime + 3600,) * 2
    os.utime(file, later)
    assert not nmpy.compare(base_control, other).notices
    data.loc[5, "DV"] += 3
    data.to_csv(file, index=False)
    os.utime(file, later)
    with pytest.raises(nmpy.InputError, match="data were edited"):
        nmpy.compare(base_control, other)


def test_the_command_matches_rows_by_label_and_writes_its_page(tmp_path, capsys):
    first = fit_model(tmp_path, "a", theta="10 ; BASE\n0 FIX")
    second = fit_model(tmp_path, "b", code=RENUMBERED, theta="1\n0 FIX\n10 ; BASE")
    assert main(["compare", str(first), str(second), "--html"]) == 0
    base = pd.read_csv(tmp_path / "a.compare.estimates.csv", index_col=0).loc["THETA BASE"]
    assert base["a"] == pytest.approx(simulate_study()["DV"].mean(), rel=1e-3)
    assert base["b"] < base["a"]
    assert "a.compare.html" in capsys.readouterr().out


def test_save_csv_escapes_formulas_and_backs_up_an_existing_file(tmp_path):
    path, notices = tmp_path / "out.csv", []
    path.write_text("mine")
    for _ in range(2):
        save_csv(path, pd.DataFrame({"=a": ["=1+1", "b"], "value": [-1, 2]}), notices.append)
    assert path.read_text().split() == ["'=a,value", "'=1+1,-1", "b,2"]
    assert [file.read_text() for file in tmp_path.glob("*/out.csv")] == ["mine"]
    assert len(notices) == 1
