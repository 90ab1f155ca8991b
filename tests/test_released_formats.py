"""Files that release b83ae55 wrote for `balanced_study.FIT`, with a bootstrap stopped after 3 of 6 fits."""

import shutil
from pathlib import Path

import pytest
from support import balanced_study
from support.balanced_study import CODE, HEADER

import nmpy
from nmpy.cli import main
from nmpy.workflow.common.fitted_model import load_fitted_model

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "release_b83ae55"
EXPECTED_ESTIMATES = pytest.approx(
    [balanced_study.MEAN, balanced_study.SIGMA, balanced_study.OMEGA], rel=2e-3
)


@pytest.fixture(autouse=True)
def _copy_fixture(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "run"))


def test_the_output_files_are_read():
    result = nmpy.read("run1.lst")
    assert result.estimates["estimate"].tolist() == EXPECTED_ESTIMATES
    assert result.ofv == pytest.approx(balanced_study.compute_objective(), abs=1e-4)
    assert result.covariance.notna().all(axis=None) and result.covariance.shape == (3, 3)
    assert result.etas["OBJ"].sum() == pytest.approx(result.ofv)
    assert result.tables["sdtab1"]["DV"].tolist() == balanced_study.VALUES.ravel().tolist()


def test_the_model_specification_file_is_read():
    Path("run2.ctl").write_text(HEADER + CODE + "$MSFI run1.msf\n$ESTIMATION METHOD=1 MAXEVAL=0\n")
    assert nmpy.run("run2.ctl").estimates["estimate"].tolist() == EXPECTED_ESTIMATES


def test_workflows_accept_the_run_until_its_data_are_edited():
    assert not load_fitted_model(Path("run1.ctl")).notices
    assert main(["update", "run1.ctl", "run2.ctl"]) == 0
    Path("data.csv").write_text(balanced_study.DATA.replace("9.0", "19.0"))
    with pytest.raises(nmpy.InputError, match="DV on line 2 differs from its value in sdtab1"):
        load_fitted_model(Path("run1.ctl"))


def test_the_digests_identify_the_files_as_unmodified_output():
    Path("run1.phi").write_text("edited")
    assert main(["run", "run1.ctl"]) == 0
    assert [path.as_posix() for path in Path().glob("run1.*/*")] == ["run1.nonmem/run1.phi"]


def test_the_bootstrap_resumes():
    result = nmpy.bootstrap("run1.ctl", samples=6, workers=1)
    assert result.summary["Resumed"] == "after 3 fits"
    assert result.summary["Fits"] == "6 converged"
