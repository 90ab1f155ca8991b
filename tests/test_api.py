import io
import subprocess
import sys

import pandas as pd
import pytest
from support import balanced_study
from support.balanced_study import FIT, read_directory_files, write_run_files

import nmpy


def test_run_matches_the_closed_form_estimates_and_read_round_trips(tmp_path):
    result = nmpy.run(write_run_files(tmp_path))
    expected = [balanced_study.MEAN, balanced_study.SIGMA, balanced_study.OMEGA]
    assert result.estimates["estimate"].tolist() == pytest.approx(expected, rel=2e-3)
    reread = nmpy.read(result.listing)
    pd.testing.assert_frame_equal(reread.estimates, result.estimates, rtol=1e-4)


def test_data_frame_replaces_the_file_and_no_file_is_written(tmp_path):
    (control := tmp_path / "run1.ctl").write_text(FIT)
    data = pd.read_csv(io.StringIO(balanced_study.DATA))
    result = nmpy.run(control, data=data.assign(DV=data["DV"] + 100))
    assert result.estimates.loc["THETA1", "estimate"] == pytest.approx(balanced_study.MEAN + 100, rel=1e-4)
    assert result.tables["sdtab1"]["DV"].tolist() == (data["DV"] + 100).tolist()
    assert list(tmp_path.iterdir()) == [control]


def test_initial_estimates_by_name_by_label_or_from_a_run(tmp_path):
    control = write_run_files(tmp_path)
    first = nmpy.run(control, initial={"MEAN": 10, "SIGMA(1,1)": 3}, search=False)
    assert first.ofv == pytest.approx(balanced_study.compute_objective(10, 1, 3))
    assert nmpy.run(control, initial=first, search=False).ofv == first.ofv
    assert set(read_directory_files(tmp_path)) == {"run1.ctl", "data.csv"}


@pytest.mark.parametrize(
    ("initial", "cause"),
    [({"CL": 1}, "neither"), ({"THETA1": -1}, "out of bounds"), ({"BETWEEN": 0}, "positive definite")],
)
def test_invalid_initial_estimates_are_rejected(tmp_path, initial, cause):
    with pytest.raises(nmpy.InputError, match=cause):
        nmpy.run(write_run_files(tmp_path), initial=initial)


def test_input_error_has_a_position(tmp_path):
    with pytest.raises(nmpy.InputError) as raised:
        nmpy.run(write_run_files(tmp_path, FIT.replace("THETA(1)", "WGT")), write=False)
    position = raised.value.diagnostics[0].position
    assert (position.line, position.column) == (5, 5)


def test_a_notice_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"THETA\(2\)"):
        nmpy.run(
            write_run_files(tmp_path, FIT.replace("REWIND", "CHECKOUT").split("$EST")[0] + "$THETA 3\n"),
            write=False,
        )


def test_parse_cache_is_used_until_the_text_changes(tmp_path, monkeypatch):
    control = write_run_files(tmp_path)
    nmpy.run(control, write=False)
    with monkeypatch.context() as patch:
        patch.delattr("lark.Lark.parse")
        assert nmpy.run(control, write=False, search=False).ofv == pytest.approx(
            balanced_study.compute_objective(5, 1, 2)
        )
    write_run_files(tmp_path, FIT.replace("(0,5)", "(0,6)"))
    assert nmpy.run(control, write=False, search=False).ofv == pytest.approx(
        balanced_study.compute_objective(6, 1, 2)
    )


def test_importing_nmpy_loads_neither_numpy_nor_pandas():
    script = "import sys, nmpy, nmpy.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "nmpy.cli" in modules and not {"numpy", "pandas"} & set(modules)
