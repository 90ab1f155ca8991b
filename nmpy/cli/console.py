"""Console output of a run: notices, a progress line, and each problem's summary."""

import shutil
import sys
import time
from collections import Counter

from nmpy.cli.summary import STATUS_DESCRIPTIONS, format_summary
from nmpy.common.errors import Diagnostic
from nmpy.model.problem import Problem
from nmpy.output.recorder import RunObserver
from nmpy.results.estimation import Iteration
from nmpy.results.subproblem import SubproblemResult

_UPDATE_INTERVAL_SECONDS = 0.1


class ConsoleObserver(RunObserver):
    """A context manager that prints the summaries on exit, also after an error, so no result is lost."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._progress_line, self._next_update_time = "", 0.0
        self._replicate_prefix = ""
        self._summaries: dict[int, str] = {}  # by problem
        self._status_counts: Counter[str] = Counter()

    def __enter__(self) -> "ConsoleObserver":
        return self

    def __exit__(self, *_: object) -> None:
        self._show_progress("")
        for number, text in self._summaries.items():
            print(f"Problem {number}: " * (len(self._summaries) > 1) + text + "\n")

    def handle_notice(self, notice: Diagnostic) -> None:
        self._show_progress("")
        print(f"Note: {notice}", file=sys.stderr)

    def handle_iteration(self, method: str, iteration: Iteration) -> None:
        self._update_progress(
            f"{self._replicate_prefix}iteration {iteration.number}, OFV {iteration.objective:.3f}: {method}"
        )

    def handle_subproblem(self, problem: Problem, result: SubproblemResult) -> None:
        if console_output := result.write_output.get(""):
            self._show_progress("")
            print(console_output, end="")
        if result.number <= 1:
            self._status_counts.clear()
        self._status_counts.update(
            STATUS_DESCRIPTIONS[last.termination.status] for last in result.estimations[-1:]
        )
        subproblem_count = problem.simulation.subproblems if problem.simulation else 0
        self._replicate_prefix = (
            f"{result.number} of {subproblem_count} done, " if result.number < subproblem_count else ""
        )
        self._update_progress(self._replicate_prefix.rstrip(", "))
        if subproblem_count > 1:
            counts = "".join(f"; {count} {description}" for description, count in self._status_counts.items())
            self._summaries[problem.number] = f"Simulated {result.number} data sets{counts}"
        else:
            self._summaries[problem.number] = format_summary(problem, result)

    def _update_progress(self, line: str) -> None:
        if time.monotonic() >= self._next_update_time:
            self._next_update_time = time.monotonic() + _UPDATE_INTERVAL_SECONDS
            self._show_progress(line)

    def _show_progress(self, line: str) -> None:
        if self._is_terminal and (line or self._progress_line):
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{' ' * len(self._progress_line)}\r{line}", end="", file=sys.stderr, flush=True)
            self._progress_line = line
