"""A balanced random-intercept model has closed-form estimates, which substitute for NONMEM's."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_run import DATA, write_synthetic_run

from nmpy.cli import main
from nmpy.output.listing.header_footer import AUTHORSHIP
from nmpy.results.parameters import Estimates

CONTROL = """$PROBLEM intercepts
$INPUT ID DV
$DATA rows.csv
$PRED
Y = THETA(1) + ETA(1) + EPS(1)
$THETA 3
$OMEGA 1
$SIGMA 1
$ESTIMATION {options}
"""
OBSERVED = np.array([[1.0, 2], [4, 6], [8, 9], [3, 3]])
SIGMA = OBSERVED.var(axis=1, ddof=1).mean()
OMEGA = OBSERVED.mean(axis=1).var() - SIGMA / 2


def compute_objective(theta):
    covariance, residuals = OMEGA + SIGMA * np.eye(2), OBSERVED - theta
    return 4 * np.log(np.linalg.det(covariance)) + np.sum(residuals @ np.linalg.inv(covariance) * residuals)


def write_nonmem_run(directory, theta=4.5, ofv_error=0.0, control=CONTROL):
    rows = np.column_stack([np.repeat([1, 2, 3, 4], 2), OBSERVED.ravel()])
    listing = write_synthetic_run(
        directory,
        control=control,
        data=replace(DATA, values=rows, starts=np.arange(0, 9, 2), observed=np.ones(8, bool)),
        estimates=Estimates(np.array([theta]), np.array([[OMEGA]]), np.array([[SIGMA]])),
        fixed=np.zeros(3, bool),
        objective=compute_objective(theta) + ofv_error,
        **dict.fromkeys(["gradient", "individuals", "covariance"]),
        **dict.fromkeys(["iterations", "shrinkage"], ()),
    )
    listing.write_text(listing.read_text().replace(AUTHORSHIP, ""))
    np.savetxt(directory / "rows.csv", rows, "%g", ",")
    return listing


def read_directory_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("changes", "code", "verdict"),
    [({}, 0, "agrees"), ({"theta": 6}, 1, "same model, fit differs"), ({"ofv_error": 1}, 1, "differs")],
)
def test_verification_does_not_modify_the_directory(tmp_path, capsys, changes, code, verdict):
    listing = write_nonmem_run(tmp_path, **changes)
    (tmp_path / "run.ctl").write_text("edited since")
    before = read_directory_tree(tmp_path)
    assert main(["verify", str(listing), "--json"]) == code
    (report,) = json.loads(capsys.readouterr().out)
    assert report["verdict"] == verdict
    assert report["evaluation"]["ofv_gap"] == pytest.approx(-changes.get("ofv_error", 0), abs=1e-4)
    assert read_directory_tree(tmp_path) == before


def test_a_directory_tree_gives_one_table_and_a_record(tmp_path, capsys):
    write_nonmem_run(tmp_path / "good")
    write_nonmem_run(tmp_path / "good" / "NM_run1")
    write_synthetic_run(tmp_path / "ours")
    (write_nonmem_run(tmp_path / "lost").parent / "rows.csv").unlink()
    record = tmp_path / "record.txt"
    assert main(["verify", str(tmp_path), "--report", str(record)]) == 2
    assert "agrees: 1; not verified: 1." in capsys.readouterr().out
    text = record.read_text()
    assert text.count("SHA-256") == 2 and "rows.csv" in text
    assert main(["verify", str(tmp_path / "good"), "--report", str(record)]) == 2
    assert record.read_text() == text


def test_data_may_be_in_another_directory(tmp_path):
    listing = write_nonmem_run(tmp_path / "run")
    (listing.parent / "rows.csv").rename(tmp_path / "rows.csv")
    assert main(["verify", str(listing), "--data", ".."]) == 0


def test_a_directory_without_listings_exits_with_code_2(tmp_path, capsys):
    assert main(["verify", str(tmp_path)]) == 2
    assert "no NONMEM listing" in capsys.readouterr().err
