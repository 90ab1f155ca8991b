"""Loads a control stream into validated problems."""

from pathlib import Path

from nmpy.control.input_errors import ErrorCollector
from nmpy.control.stream import read_stream, split_problems
from nmpy.model.problem import ControlStream, Problem
from nmpy.model.problem_builder import ProblemBuilder, SharedProblemRecords


def load_stream(path: Path, text: str | None = None) -> ControlStream:
    """Load the file `path`, or `text` if given. Raises one InputError with all independent errors."""
    if text is None:
        text = read_stream(path)
    errors = ErrorCollector()
    sources = split_problems(path, text, errors)
    shared_records = SharedProblemRecords(sources[0], errors)
    problems: list[Problem] = []
    for source in sources:
        problem = ProblemBuilder(
            source, shared_records, problems[-1] if problems else None, errors
        ).build_problem()
        if problem is None:
            break  # later problems depend on this one
        problems.append(problem)
    errors.raise_errors()
    return ControlStream(path, text, tuple(problems))
