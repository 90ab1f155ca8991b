"""`probe.py CONTROL THREADS` does what `nmpy run` does, and prints a `harness.Profile` as JSON."""

import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nmpy.codegen import compile_model
from nmpy.control.stream import read_stream
from nmpy.data.dataset import Dataset
from nmpy.model.problem import Problem
from nmpy.output.file_recorder import FileRecorder
from nmpy.output.recorder import RunObserver
from nmpy.pipeline.run import RunSettings, parse_stream, run_problems
from nmpy.results.estimation import EstimationResult
from nmpy.results.subproblem import SubproblemResult

phase_seconds: defaultdict[str, float] = defaultdict(float)


@contextmanager
def time_phase(phase: str) -> Iterator[None]:
    start_time = time.perf_counter()
    yield
    phase_seconds[phase] += time.perf_counter() - start_time


class TimedRecorder(FileRecorder):
    def record_subproblem(self, problem: Problem, data: Dataset, result: SubproblemResult) -> None:
        with time_phase("write"):
            super().record_subproblem(problem, data, result)


def run_stream(control: Path, threads: int) -> list[EstimationResult]:
    """Run `control`, which must have one problem, and return its estimation results."""
    with time_phase("parse"):
        text = read_stream(control)
        stream = parse_stream(control, text)
    with time_phase("compile"):
        compile_model(stream.problems[0].code, stream.problems[0].kinetics)
    with TimedRecorder(control, text, None, RunObserver()) as recorder:
        with time_phase("read"):
            _, _, results = next(run_problems(stream, RunSettings(threads), recorder))
        with time_phase("solve"):
            return [step for result in results for step in result.estimations]


def read_peak_megabytes() -> float:
    """Read VmHWM, because getrusage would include the parent process's memory."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def main() -> None:
    steps = run_stream(Path(sys.argv[1]), int(sys.argv[2]))
    phase_seconds["estimation"] = sum((step.seconds for step in steps), 0.0)
    phase_seconds["covariance"] = sum((step.covariance.seconds for step in steps if step.covariance), 0.0)
    phase_seconds["columns"] = (
        phase_seconds.pop("solve")
        - phase_seconds["estimation"]
        - phase_seconds["covariance"]
        - phase_seconds["write"]
    )
    metrics = {
        "megabytes": read_peak_megabytes(),
        "ofv": steps[-1].objective if steps else None,
        "evaluations": sum(step.termination.evaluation_count for step in steps),
        "passes": sum((step.passes_per_subject for step in steps), 0.0),
    }
    print(json.dumps(phase_seconds | metrics))


if __name__ == "__main__":
    main()
