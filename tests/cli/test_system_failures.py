import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cli import failing_models
from cli.failing_models import format_event_record
from support import balanced_study
from support.balanced_study import CODE, HEADER, MODEL, TABLE, read_directory_files, write_run_files

import nmpy
from nmpy.cli import main
from nmpy.cli.console import ConsoleObserver

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals, limits and permissions")


@pytest.fixture(autouse=True)
def enable_sigint_handler():
    """A shell's background job ignores SIGINT, and so would the processes that it starts."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def start_process(control, setup_code=""):
    script = (
        f"import os, resource, signal, sys, nmpy.cli, nmpy.cli.run\n{setup_code}\nsys.exit(nmpy.cli.main())"
    )
    command = [sys.executable, "-c", script, "run", control]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run_and_read_files(directory):
    assert main(["run", str(write_run_files(directory))]) == 0
    return read_directory_files(directory)


def run_with_signal(control, name):
    """Run `control` in a process that receives the signal `name` while it writes a table."""
    hook = f"""
def format_subproblem(*_, **__):
    yield b"TABLE NO.  1\\n" * 10_000
    signal.raise_signal(signal.{name})
nmpy.output.tables.TableFormatter.format_subproblem = format_subproblem"""
    process = start_process(control, hook)
    _, err = process.communicate(timeout=60)
    return process.returncode, err


def test_full_disk_preserves_the_previous_run_and_prints_the_estimates(tmp_path):
    before = run_and_read_files(tmp_path)
    process = start_process(tmp_path / "run1.ctl", "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))")
    out, err = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "cannot write" in err and "THETA1" in out
    assert read_directory_files(tmp_path) == before


def test_read_only_directory_is_rejected_before_the_fit():
    with tempfile.TemporaryDirectory() as name:  # unlike tmp_path, it can be opened to another user
        control = write_run_files(Path(name))
        control.parent.chmod(0o555)
        # Root may write anywhere, and another user may be unable to import, so check first and then switch.
        switch = "nmpy.cli.main(['check', sys.argv[-1]]); os.setuid(65534)"
        process = start_process(control, switch if os.getuid() == 0 else "")
        out, err = process.communicate(timeout=60)
    assert process.returncode == 1 and "OFV" not in out
    assert "cannot write" in err and "Permission denied" in err


def test_killed_run_preserves_previous_files_and_the_next_run_deletes_temporary_files(tmp_path):
    before = run_and_read_files(tmp_path)
    assert run_with_signal(tmp_path / "run1.ctl", "SIGKILL")[0] == -signal.SIGKILL
    assert before.items() < read_directory_files(tmp_path).items()
    assert run_and_read_files(tmp_path).keys() == before.keys()


def test_ctrl_c_keeps_the_estimates_but_no_partial_table(tmp_path):
    exit_code, err = run_with_signal(write_run_files(tmp_path), "SIGINT")
    assert exit_code == 130 and "results so far" in err and "Traceback" not in err
    assert not [name for name in read_directory_files(tmp_path) if "sdtab1" in name]
    assert "interrupted" in (tmp_path / "run1.lst").read_text()
    assert nmpy.read(tmp_path / "run1.lst").ofv == pytest.approx(balanced_study.compute_objective(), abs=1e-4)


def test_concurrent_runs_that_write_one_table_leave_a_complete_version(tmp_path):
    texts = {f"run{mean}.ctl": MODEL.replace("(0,5)", str(mean)) + TABLE for mean in (1, 2)}
    controls = [write_run_files(tmp_path, text, name) for name, text in texts.items()]
    processes = [start_process(control) for control in controls]
    first, second = sorted(process.communicate(timeout=60)[1] for process in processes)
    assert first == "" and second.endswith(".previous/: sdtab1\n")
    last = 1 if (tmp_path / "run1.previous").exists() else 2
    predictions = nmpy.read(tmp_path / f"run{last}.lst").tables["sdtab1"]["PRED"].tolist()
    assert predictions == [last] * balanced_study.VALUES.size


def test_an_interrupted_search_resumes_through_msfi(tmp_path, monkeypatch, capsys):
    def raise_sigint(_, method, iteration):
        if iteration.number == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(ConsoleObserver, "handle_iteration", raise_sigint)
        assert main(["run", str(write_run_files(tmp_path))]) == 130
    assert "$MSFI run1.msf" in capsys.readouterr().err
    stopped = nmpy.read(tmp_path / "run1.lst")
    assert stopped.status is nmpy.Status.INTERRUPTED and "sdtab1" not in read_directory_files(tmp_path)

    resumed = nmpy.run(
        write_run_files(tmp_path, HEADER + CODE + "$MSFI run1.msf\n$ESTIMATION METHOD=1\n", "run2.ctl")
    )
    assert resumed.iterations["OBJ"].iloc[0] == pytest.approx(stopped.ofv)
    assert resumed.ofv == pytest.approx(balanced_study.compute_objective(), abs=1e-4)


LONG_RUNNING_DATA = {
    "additional doses": format_event_record(AMT=1, II=1e-3, ADDL=10**6) * 1000
    + format_event_record(TIME=2000, DV=1),
    "a slow equation": format_event_record(AMT=1)
    + "".join(format_event_record(TIME=time, AMT=1, WAVE=2e3) for time in range(1, 20_000))
    + format_event_record(TIME=2e4),
}


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("workload", LONG_RUNNING_DATA)
def test_ctrl_c_stops_the_engine_within_a_subject(tmp_path, workload, threads):
    """One pass over either subject would take many minutes."""
    data = LONG_RUNNING_DATA[workload] + LONG_RUNNING_DATA[workload].replace("\n8,", "\n9,").replace(
        "8,", "9,", 1
    )
    model = failing_models.ODE.replace("IF (VOL >= 0) ", "")  # a carried variable would need an extra pass
    control = failing_models.write_model(tmp_path, model + failing_models.EVALUATION, data)
    hook = f"""
from nmpy.engine.tasks.thread_pool import ThreadPool
def run_with_timer(*arguments, run_tasks=ThreadPool.run_tasks):
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    return run_tasks(*arguments)
ThreadPool.run_tasks = run_with_timer
signal.signal(signal.SIGALRM, signal.default_int_handler)
sys.argv.append("--threads={threads}")"""
    process = start_process(control, hook)
    try:
        _, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 130 and "Interrupted" in err
