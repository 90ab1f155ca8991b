"""An edit of the model or the data is detected by content, with and without digests in the listing."""

import os
import re
from pathlib import Path

import pytest
from support.balanced_study import CODE, DATA, FIT, write_run_files

import nmpy
from nmpy.cli import main
from nmpy.workflow.common.fitted_model import load_fitted_model

CONTROL, DATA_PATH, LISTING = Path("run1.ctl"), Path("data.csv"), Path("run1.lst")


@pytest.fixture(autouse=True)
def _finish_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nmpy.run(write_run_files(tmp_path))


def edit_file(path, old, new):
    """Replace text in `path`, and set its timestamp to before that of the listing."""
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (1, 1))


def remove_digests():
    """Make the listing resemble one by NONMEM, which has no digests."""
    LISTING.write_text(re.sub(r" SHA-256 OF .*\n", "", LISTING.read_text()))


@pytest.mark.parametrize("has_digests", [True, False])
def test_an_edited_value_is_detected_in_an_old_file(has_digests):
    if not has_digests:
        remove_digests()
    edit_file(DATA_PATH, "1,0,9.0", "1,0,19.0")
    with pytest.raises(nmpy.InputError, match="data were edited"):
        load_fitted_model(CONTROL)


def test_an_edit_that_does_not_change_the_objective_is_detected():
    edit_file(DATA_PATH, "1,2,12.0", "1,3,12.0")
    with pytest.raises(nmpy.InputError, match="data were edited"):
        load_fitted_model(CONTROL)


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_new_file_with_the_same_values_is_accepted_even_if_the_objective_differs(has_digests):
    if not has_digests:
        remove_digests()
    final_row = re.compile(r"(-1000000000 +)\S+")
    Path("run1.ext").write_text(final_row.sub(r"\g<1>5.0", Path("run1.ext").read_text()))
    DATA_PATH.write_text(DATA.replace("9.0", "9"), newline="\r\n")
    os.utime(DATA_PATH, (LISTING.stat().st_mtime + 3600,) * 2)
    notices = load_fitted_model(CONTROL).notices
    assert ["cannot confirm" in notice.message for notice in notices] == [True] * (not has_digests)


def test_an_edit_of_an_included_file_is_detected():
    (included := Path("code.txt")).write_text(CODE)
    CONTROL.write_text(FIT.replace(CODE, "$INCLUDE code.txt\n"))
    nmpy.run(CONTROL)
    edit_file(included, "EPS(1)", "EPS(1) ; a comment")
    assert not load_fitted_model(CONTROL).notices
    edit_file(included, "THETA(1)", "2*THETA(1)")
    with pytest.raises(nmpy.InputError, match="in an included file"):
        load_fitted_model(CONTROL)
    assert main(["update", "run1.ctl", "run2.ctl"]) == 2


@pytest.mark.parametrize("arguments", [[], ["--from", "run1.ext"]])
@pytest.mark.parametrize("listing", ["run1.lst", "result.txt"])
def test_update_rejects_an_edited_model(capsys, arguments, listing):
    if listing != "run1.lst":
        LISTING.unlink()
        assert main(["run", "run1.ctl", listing]) == 0
    edit_file(CONTROL, "; MEAN", "; TYPICAL")
    assert main(["update", "run1.ctl", "run2.ctl", *arguments]) == 0
    edit_file(CONTROL, "THETA(1)", "EXP(THETA(1))")
    assert main(["update", "run1.ctl", "run3.ctl", *arguments]) == 2
    assert f"the model was edited since the fit in {listing}" in capsys.readouterr().err
    assert not Path("run3.ctl").exists()


@pytest.mark.parametrize("path", ["../../data.csv", "'C:\\my study\\data.csv'"])
def test_paths_that_a_launcher_rewrote_are_not_an_edit(path):
    edit_file(LISTING, "$DATA data.csv", f"$DATA {path}")
    edit_file(LISTING, "MSFO=run1.msf", "MSFO=./psn.msf")
    assert not load_fitted_model(CONTROL).notices
    assert main(["update", "run1.ctl", "run2.ctl"]) == 0


def test_update_compares_the_initial_thetas_if_there_is_no_listing():
    LISTING.unlink()
    assert main(["update", "run1.ctl", "run2.ctl"]) == 0
    edit_file(CONTROL, "(0,5)", "(0,20)")
    assert main(["update", "run1.ctl", "run3.ctl"]) == 2


@pytest.mark.parametrize(
    ("old", "new", "exit_code"), [("METHOD=1", "METHOD=0", 0), ("= THETA", "= -THETA", 2)]
)
def test_update_takes_another_runs_estimates_only_for_the_same_code(old, new, exit_code):
    Path("other.ctl").write_text(FIT.replace(old, new))
    assert main(["update", "other.ctl", "run2.ctl", "--from", "run1.ext"]) == exit_code
