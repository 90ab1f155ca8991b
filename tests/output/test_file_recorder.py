import numpy as np
import pytest
from support import balanced_study
from support.balanced_study import MODEL, read_directory_files, write_run_files

from nmpy.common.errors import Diagnostic, RunError
from nmpy.model import load_stream
from nmpy.output.file_recorder import FileRecorder
from nmpy.output.recorder import RunObserver
from nmpy.pipeline.input_loader import InputLoader
from nmpy.results.subproblem import SubproblemResult

ROW_COUNT = balanced_study.VALUES.size


def record_subproblems(directory, options, after_each):
    """Record three subproblems in which DV equals the subproblem number."""
    text = f"{MODEL}$SIMULATION (1) ONLYSIM NSUB=3\n$TABLE DV NOAPPEND NOPRINT {options} FILE=sim.tab\n"
    stream = load_stream(write_run_files(directory, text))
    (problem,) = stream.problems
    with FileRecorder(stream.path, text, None, RunObserver()) as recorder:
        recorder.begin_run(stream)
        data = InputLoader(directory, recorder).load_data(problem)
        recorder.begin_problem(problem, data)
        for number in (1, 2, 3):
            columns = {"DV": np.full(ROW_COUNT, float(number))}
            recorder.record_subproblem(
                problem, data, SubproblemResult(number, columns=columns, seeds=((number, 0),))
            )
            after_each(recorder.resolve_input_path(directory / "sim.tab"))
        recorder.end_problem()


@pytest.mark.parametrize(("options", "header_line_counts"), [("", [2, 4, 6]), ("ONEHEADERALL", [2, 2, 2])])
def test_each_subproblem_is_on_disk_before_the_next_begins(tmp_path, options, header_line_counts):
    line_counts = []
    record_subproblems(
        tmp_path,
        options,
        lambda temporary_file: line_counts.append(len(temporary_file.read_text().splitlines())),
    )
    assert line_counts == [count * ROW_COUNT + header for count, header in enumerate(header_line_counts, 1)]
    assert (tmp_path / "sim.tab").read_text().endswith("  3.0000E+00\n" * ROW_COUNT)


def test_failure_is_reported_in_the_listing_and_leaves_no_partial_table(tmp_path):
    def raise_run_error(_):
        raise RunError(Diagnostic("the solver failed"))

    with pytest.raises(RunError):
        record_subproblems(tmp_path, "", raise_run_error)
    assert set(read_directory_files(tmp_path)) == {"data.csv", "run1.ctl", "run1.lst"}
    assert "the solver failed" in (tmp_path / "run1.lst").read_text()
