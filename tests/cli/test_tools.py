import subprocess
import sys
from pathlib import Path

import pytest
from support import balanced_study
from support.balanced_study import FIT, write_run_files

import nmpy
from nmpy.cli import main
from nmpy.cli.nmfe import parse_node_count

posix = pytest.mark.skipif(sys.platform == "win32", reason="runs a shell script")


@pytest.fixture
def home(tmp_path):
    assert main(["nmfe-home", str(tmp_path / "my home")]) == 0
    return tmp_path / "my home"


def test_nmfe75_takes_the_arguments_of_pharmpy_psn_and_bbr(home, tmp_path):
    write_run_files(tmp_path, name="psn.mod")
    script = home / "run" / ("nmfe75.bat" if sys.platform == "win32" else "nmfe75")
    options = ["", "-background", "-maxlim=2", "-licfile=x.lic", "-parafile=p.pnm", "[nodes]=2"]
    subprocess.run([script, "psn.mod", "psn.lst", *options], cwd=tmp_path, check=True)
    assert nmpy.read(tmp_path / "psn.lst").ofv == pytest.approx(balanced_study.compute_objective(), abs=1e-4)


@posix
@pytest.mark.parametrize(("text", "is_valid"), [(FIT, True), (FIT.replace("THETA(1)", "THETA(2)"), False)])
def test_translator_script_accepts_only_a_valid_model(home, tmp_path, text, is_valid):
    write_run_files(tmp_path)
    process = subprocess.run([home / "tr" / "NMTRAN.exe", "0", "0", "2"], cwd=tmp_path, input=text, text=True)
    assert (process.returncode == 0) == (tmp_path / "FREPORT").exists() == is_valid
    assert (tmp_path / "FDATA").exists() != is_valid


def test_psn_can_remove_its_working_directory_after_a_retry(tmp_path):
    (directory := tmp_path / "NM_run1").mkdir()
    write_run_files(directory, name="psn.mod")
    for _ in range(2):
        assert main(["nmfe", str(directory / "psn.mod"), str(directory / "psn.lst")]) == 0
    assert [path for path in directory.iterdir() if path.is_dir() or path.name.startswith(".")] == []


@pytest.mark.parametrize(("name", "expects_error_files"), [("NM_run1", True), ("models", False)])
def test_fdata_and_fmsg_are_written_only_in_a_psn_directory(tmp_path, monkeypatch, name, expects_error_files):
    (directory := tmp_path / name).mkdir()
    monkeypatch.chdir(directory)
    write_run_files(directory, name="psn.mod").write_text(FIT.replace("THETA(1)", "MISTYPED"))
    assert main(["nmfe", "psn.mod", "psn.lst"]) == 2
    assert (directory / "FDATA").exists() == (directory / "FMSG").exists() == expects_error_files
    assert not expects_error_files or "MISTYPED" in (directory / "FMSG").read_text()


def test_an_unknown_nmfe_option_is_rejected(capsys):
    assert main(["nmfe", "a.ctl", "a.lst", "-trskip"]) == 2
    assert "-trskip" in capsys.readouterr().err


def test_nodes_become_threads(tmp_path):
    (parafile := tmp_path / "p.pnm").write_text("; NODES=9\n$GENERAL\nNODES=4 PARSE_TYPE=2\n")
    assert parse_node_count([""]) == 1
    assert parse_node_count([f"-parafile={parafile}"]) == 4
    assert parse_node_count([f"-parafile={parafile}", "[nodes]=3"]) == 3


def test_nmfe_home_overwrites_its_own_files_but_not_a_real_installation(home):
    assert main(["nmfe-home", str(home)]) == 0
    (home / "run" / "nmfe75").write_text("the real one")
    assert main(["nmfe-home", str(home)]) == 2
    assert (home / "run" / "nmfe75").read_text() == "the real one"


def test_examples_are_copied_once_and_pass_the_check(tmp_path):
    assert main(["examples", str(tmp_path)]) == 0
    first = tmp_path / "phenobarbital" / "run1.ctl"
    assert first.read_bytes() == (Path(__file__).parents[2] / "examples/phenobarbital/run1.ctl").read_bytes()
    assert main(["check", str(first)]) == 0
    first.write_text("edited")
    assert main(["examples", str(tmp_path)]) == 2
    assert first.read_text() == "edited"
