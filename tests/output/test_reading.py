from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.synthetic_run import COVARIANCE, ERRORS, FINAL, FOCE, RESULT, write_synthetic_run

from nmpy.common.errors import InputError
from nmpy.output.reading import read_estimates, read_etas, read_run
from nmpy.output.reading.tables import read_table
from nmpy.results.estimation import CovarianceResult, Status, Termination

REFERENCE_RUNS = sorted(Path(__file__).parents[3].glob("shared/reference/*/*/nonmem/run.lst"))


@pytest.mark.parametrize(
    "options",
    [
        "",
        "FORMAT=,1PE15.8",
        "FORMAT=t1PE13.6 ORDER=SOTU",
        "FORMAT=QCSV NOTITLE=1",
        "FORMAT=s1PE15.8:60",
        "FILE=raw.txt",
    ],
)
def test_run_round_trip(tmp_path, options):
    run = read_run(write_synthetic_run(tmp_path, f"{FOCE} {options}"))
    assert (run.ofv, run.final.termination, run.final.method) == (12.5, RESULT.termination, RESULT.method)
    assert run.program.startswith("nmpy ") and list(run.tables) == ["sdtab"]
    assert_allclose(run.final.estimates.flatten_values(), FINAL.flatten_values())
    assert_allclose(run.final.covariance.matrix, COVARIANCE)
    assert_allclose(run.final.individuals.eta_covariances, RESULT.individuals.eta_covariances)
    assert run.etas.loc[5].tolist() == [0, 0.3, 3.5]
    assert run.iterations["OBJ"].to_dict() == {0: 20, 2: 15, 3: 12.5}


def test_the_estimates_frame(tmp_path):
    run = read_run(write_synthetic_run(tmp_path))
    assert run.estimates.loc["SIGMA(1,1)"].tolist() == ["NOISE", 0.25, 0.05, 20, 20, False]
    assert run.estimates.loc["THETA2", "fixed"] and np.isnan(run.estimates.loc["THETA2", "se"])
    assert "THETA2" not in run.covariance


def test_a_notebook_shows_labels_as_text(tmp_path):
    html = read_run(write_synthetic_run(tmp_path).rename(tmp_path / "a&b.lst"))._repr_html_()
    assert "BASE &lt;b&gt;" in html and "a&amp;b" in html


def test_a_listing_alone_gives_three_digits_and_no_covariances(tmp_path):
    run = read_run(write_synthetic_run(tmp_path).rename(tmp_path / "alone.lst"))
    assert (run.estimate_digits, run.final.estimates.theta.tolist(), run.etas) == (3, [2.01, -0.5], None)
    assert_allclose(run.final.covariance.standard_errors, ERRORS)
    assert np.isnan(run.covariance.loc["THETA1", "SIGMA(1,1)"])
    assert run.final.shrinkage[0].eta.tolist() == [50, 10]


@pytest.mark.parametrize(
    ("options", "status"),
    [(FOCE, status) for status in Status if status is not Status.NOT_TESTED]
    + [
        ("METHOD=SAEM", Status[name])
        for name in ("CONVERGED", "NOT_TESTED", "OUT_OF_EVALUATIONS", "INTERRUPTED")
    ],
)
def test_status_round_trip(tmp_path, options, status):
    assert read_run(write_synthetic_run(tmp_path, options, termination=Termination(status))).status is status


def test_lntwopi_adds_its_constant_only_in_the_files(tmp_path):
    listing = write_synthetic_run(tmp_path, FOCE + " LNTWOPI")
    assert "*       18.014       *" in listing.read_text()  # 12.5 + 3 log 2π
    assert read_run(listing).ofv == pytest.approx(12.5)


def test_failure_round_trip(tmp_path):
    termination = Termination(
        Status.STALLED, near_boundary=("SIGMA(1,1)",), unconverged_parameters=("THETA1",)
    )
    covariance = CovarianceResult(
        None, failed_matrix="R", indefinite=True, unidentifiable_parameters=("OMEGA(2,1)",)
    )
    result = read_run(write_synthetic_run(tmp_path, termination=termination, covariance=covariance)).final
    assert (result.termination, result.covariance) == (termination, covariance)


def test_estimates_come_from_the_last_table(tmp_path):
    table = "TABLE NO. {0}\n ITERATION THETA1 SIGMA(1,1) OMEGA(1,1) OBJ\n  -1000000000 {0}.5 0 1.0-100 7\n"
    (tmp_path / "a.ext").write_text(table.format(1) + table.format(2))
    assert read_estimates(tmp_path / "a.ext").flatten_values().tolist() == [2.5, 0, 1e-100]


def test_repeated_headers_and_replicates_make_one_table(tmp_path):
    (tmp_path / "tab").write_text(
        "TABLE NO.  1\n ID DV\n 1 NaN\n ID DV\n 2 ****\nTABLE NO.  1\n ID DV\n 3 -4E0\n"
    )
    assert_allclose(read_table(tmp_path / "tab"), [[1, np.nan], [2, np.nan], [3, -4]])


def test_errors_name_the_invalid_file(tmp_path):
    listing = write_synthetic_run(tmp_path)
    with pytest.raises(InputError, match=r"run\.phi: this is not a \.ext file"):
        read_estimates(tmp_path / "run.phi")
    with pytest.raises(InputError, match="has no table 2"):
        read_etas(tmp_path / "run.phi", 2)
    with pytest.raises(InputError, match="sdtab: this is not the listing"):
        read_run(tmp_path / "sdtab")
    (tmp_path / "run.phi").write_text((tmp_path / "run.phi").read_text()[:-40])
    with pytest.raises(InputError, match=r"run\.phi: table 1 is corrupt or truncated"):
        read_run(listing)


@pytest.mark.skipif(not REFERENCE_RUNS, reason="needs NONMEM's runs beside the checkout")
def test_every_step_of_nonmems_runs_is_read():
    for path in REFERENCE_RUNS:
        run = read_run(path)
        assert len(run.estimations) == path.read_bytes().count(b"#OBJV"), path
        assert all(len(table) for table in run.tables.values()), path
