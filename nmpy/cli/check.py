"""nmpy check"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nmpy.cli.console import ConsoleObserver
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.stream import read_stream
from nmpy.data.dataset import Dataset
from nmpy.model import load_stream
from nmpy.model.problem import Problem
from nmpy.output.file_recorder import FileRecorder
from nmpy.output.file_references import iter_input_files, iter_output_files
from nmpy.pipeline.input_loader import InputLoader

_DOSE_EVENTS = (1, 4)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("control", type=Path, help="the control stream, or - for standard input")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    is_stdin = arguments.control == Path("-")
    control = Path("<stdin>") if is_stdin else arguments.control
    stream = load_stream(control, sys.stdin.read() if is_stdin else read_stream(control))
    recorder, diagnostics = FileRecorder(control, stream.text, None, ConsoleObserver()), list[Diagnostic]()
    try:
        recorder.plan_outputs(stream)
    except InputError as error:
        diagnostics += error.diagnostics
    loader, output_paths = InputLoader(control.parent, recorder), set[Path]()
    for problem in stream.problems:
        print(f"Problem {problem.number}: {problem.title}".rstrip(": "))
        recorder.add_notices(*problem.notices)
        pending_paths = {file.path for file in iter_input_files(problem, control.parent)} & output_paths
        try:
            print(*(f"  {line}" for line in _check_problem(problem, loader, pending_paths)), sep="\n")
        except InputError as error:
            diagnostics += error.diagnostics
        output_paths.update(file.path for file in iter_output_files(problem, control.parent))
    if diagnostics:
        raise InputError(*dict.fromkeys(diagnostics))
    print("No errors found.")
    return 0


def _check_problem(problem: Problem, loader: InputLoader, pending_paths: set[Path]) -> Iterator[str]:
    yield from (
        f"not checked: {path.name}, which an earlier problem writes" for path in sorted(pending_paths)
    )
    if not loader.can_load_data(problem, pending_paths):
        return
    data = loader.load_data(problem)
    yield from _format_data_lines(data)
    if not pending_paths:
        problem, _ = loader.load_etas(loader.load_parameters(problem), data)
        yield f"{len(problem.thetas)} THETA, {problem.eta_count} ETA, {problem.eps_count} EPS"
    yield from (step.title for step in problem.estimations)


def _format_data_lines(data: Dataset) -> Iterator[str]:
    counts = {"subject": data.subject_count, "record": len(data.values)}
    if data.events:
        counts["dose"] = int(np.isin(data.events.evid, _DOSE_EVENTS).sum())
    counts["observation"] = int(data.observed.sum())
    yield f"{data.file}: " + ", ".join(_format_count(count, noun) for noun, count in counts.items())
    yield from (f"{_format_count(count, 'row')} dropped by {rule}" for rule, count in data.dropped.items())


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
