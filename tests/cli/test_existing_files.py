"""No command deletes or silently overwrites a previous fit, an input or another model's output."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.balanced_study import CODE, FIT, HEADER, MODEL, PARAMETERS, read_directory_files, write_run_files

import nmpy
from nmpy.cli import main
from nmpy.cli.console import ConsoleObserver
from nmpy.common.errors import Diagnostic, RunError
from nmpy.workflow.common.output_files import save_file

TYPO = "$COVARIANCE MATIRX=R\n"
EVALUATION = "$ESTIMATION METHOD=1 MAXEVAL=0\n"


@pytest.fixture
def previous_outputs(tmp_path, monkeypatch, capsys):
    """The output files of a finished run1.ctl in the working directory."""
    monkeypatch.chdir(tmp_path)
    write_run_files(tmp_path)
    assert main(["run", "run1.ctl"]) == 0
    capsys.readouterr()
    return read_outputs(tmp_path)


def read_outputs(directory="."):
    inputs = ("run1.ctl", "data.csv")
    return {
        name: content for name, content in read_directory_files(Path(directory)).items() if name not in inputs
    }


def run_text(text, *arguments, name="run1.ctl"):
    Path(name).write_text(text)
    return main(["run", name, *arguments])


@pytest.mark.parametrize(
    ("text", "exit_code"),
    [
        (FIT + TYPO, 2),
        (FIT + "$ETAS FILE=run1.phi\n" + TYPO, 2),
        (MODEL.replace("data.csv", "sdtab1") + TYPO, 2),
        (FIT.replace("data.csv", "absent.csv"), 2),
        (FIT + "$INCLUDE absent.txt\n", 2),
        (FIT.replace("$SIGMA 2", "$SIGMA 0 FIX"), 1),
    ],
)
def test_a_run_without_results_changes_no_file(previous_outputs, capsys, text, exit_code):
    assert run_text(text) == exit_code
    assert read_outputs() == previous_outputs
    assert "from a previous run" in capsys.readouterr().err


@pytest.mark.parametrize("error", [RunError(Diagnostic("no compiler")), MemoryError(), KeyboardInterrupt()])
def test_a_failure_to_compile_changes_no_file(previous_outputs, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("nmpy.pipeline.run.start_background_compilation", lambda _: None)
    monkeypatch.setattr("nmpy.pipeline.bound_model.compile_model", raise_error)
    assert run_text(FIT) in (1, 130)
    assert read_outputs() == previous_outputs


def test_rejected_run_leaves_nonmem_files_unchanged(previous_outputs):
    shutil.rmtree(".nmpy")
    assert run_text(FIT + TYPO) == 2
    assert read_outputs() == previous_outputs


def test_nmfe_lists_a_rejection_and_archives_all_but_the_inputs(previous_outputs, capsys):
    Path("run1.ctl").write_text(FIT.replace("data.csv", "sdtab1") + "$ETAS FILE=run1.phi\n" + TYPO)
    for _ in range(2):
        assert main(["nmfe", "run1.ctl", "run1.lst"]) == 2
    assert capsys.readouterr().err.count("run1.previous") == 1
    assert "AN ERROR WAS FOUND" in Path("run1.lst").read_text()
    assert set(read_outputs()) == {"run1.lst", "run1.msf", "run1.phi", "sdtab1"}
    assert read_outputs() | read_outputs("run1.previous") == previous_outputs


def test_a_rerun_replaces_its_own_files_without_an_archive(previous_outputs, capsys):
    assert run_text(FIT.replace("$COVARIANCE\n", "")) == 0
    assert set(read_outputs()) == set(previous_outputs) - {"run1.cov", "run1.cor", "run1.coi"}
    assert not Path("run1.previous").exists()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (FIT + "$ETAS FILE=run1.phi\n", []),
        (FIT.replace(PARAMETERS, "$MSFI run1.msf\n"), []),
        (FIT, ["--at", "run1.ext"]),
    ],
)
def test_an_input_that_the_run_rewrites_is_archived_with_its_fit(previous_outputs, capsys, text, arguments):
    assert run_text(text, *arguments) == 0
    assert read_outputs("run1.previous") == previous_outputs
    assert "run1.previous/" in capsys.readouterr().err


def test_an_interrupted_search_archives_the_previous_fit(previous_outputs, monkeypatch, capsys):
    def raise_interrupt(_, method, iteration):
        if iteration.number == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(ConsoleObserver, "handle_iteration", raise_interrupt)
    assert run_text(FIT) == 130
    assert read_outputs("run1.previous") == previous_outputs
    assert "sdtab1" not in read_outputs()
    assert "run1.previous/" in capsys.readouterr().err


def test_an_output_may_not_overwrite_an_included_file(previous_outputs, capsys):
    Path("code.txt").write_text(CODE)
    assert run_text(HEADER + "$INCLUDE code.txt\n" + PARAMETERS + "$TABLE ID FILE=code.txt\n") == 2
    assert "would overwrite an included file" in capsys.readouterr().err
    assert Path("code.txt").read_text() == CODE


def test_two_control_streams_with_one_stem_keep_each_others_results(previous_outputs, capsys):
    assert run_text(MODEL + EVALUATION, name="run1.v2") == 0
    assert "run1.previous/" in capsys.readouterr().err
    assert Path("sdtab1").read_bytes() == previous_outputs["sdtab1"]
    assert previous_outputs.items() <= (read_outputs() | read_outputs("run1.previous")).items()


@pytest.mark.parametrize("name", ["run1.ctl", "run2.ctl"])
def test_a_result_rejects_a_table_that_a_later_run_overwrote(previous_outputs, name):
    result = nmpy.read("run1.lst")
    assert run_text(FIT.replace("PRINT=1", "MAXEVAL=0"), name=name) == 0
    with pytest.raises(nmpy.InputError, match="a later run has overwritten"):
        result.tables["sdtab1"]


@pytest.mark.parametrize("name", ["run2.ctl", "run2.mod", "run1.v2", "run2"])
def test_a_second_control_stream_is_not_the_listing(previous_outputs, capsys, name):
    Path(name).write_text(FIT)
    assert main(["run", "run1.ctl", name]) == 2
    assert "one control stream at a time" in capsys.readouterr().err
    assert read_outputs() == previous_outputs | {name: FIT.encode()}


def test_a_listing_may_have_any_other_name(previous_outputs):
    assert [main(["run", "run1.ctl", "result.txt"]) for _ in range(2)] == [0, 0]
    assert Path("run1.previous/run1.ext").read_bytes() == previous_outputs["run1.ext"]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("move_index", [0, 5, 13, 20])
def test_a_failure_while_renaming_restores_the_previous_fit(previous_outputs, monkeypatch, error, move_index):
    manifest, move, indices = Path(".nmpy/run1.json").read_bytes(), shutil.move, iter(range(100))

    def move_or_raise(source, target):
        if next(indices) == move_index:
            raise error
        move(source, target)

    monkeypatch.setattr(shutil, "move", move_or_raise)
    assert run_text(FIT.replace("(0,5)", "(0,6)")) in (1, 130)
    assert read_outputs() == previous_outputs
    assert Path(".nmpy/run1.json").read_bytes() == manifest
    assert not Path("run1.previous").exists()


@pytest.mark.skipif(os.name != "posix", reason="uses SIGKILL")
def test_a_kill_while_renaming_leaves_the_previous_fit_in_the_archive(previous_outputs):
    script = """
import shutil, signal, nmpy.cli
def move_or_kill(source, target, move=shutil.move):
    if target.name == "run1.phi" and source.suffix == ".part":
        signal.raise_signal(signal.SIGKILL)
    move(source, target)
shutil.move = move_or_kill
nmpy.cli.main(["run", "run1.ctl"])"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == -signal.SIGKILL
    assert read_outputs("run1.previous") == previous_outputs
    assert not Path("run1.lst").exists()


@pytest.mark.skipif(os.name != "posix", reason="uses RLIMIT_FSIZE")
def test_update_leaves_no_truncated_model_on_a_full_disk(previous_outputs):
    script = """
import resource, sys, nmpy.cli, nmpy.cli.update
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
sys.exit(nmpy.cli.main(["update", "run1.ctl", "run2.ctl"]))"""
    assert b"File too large" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr
    assert read_outputs() == previous_outputs


@pytest.mark.parametrize("name", ["run1", "run1.ext", "sdtab1"])
def test_a_workflow_output_never_deletes_a_result(previous_outputs, name):
    notices = []
    save_file(Path(name), b"page", notices.append)
    contents = {path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert {b"page", *previous_outputs.values()} <= contents
    assert len(notices) == (name in previous_outputs)
