"""Batches of refits. Each result is appended to a journal file, so an interrupted command can resume."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TextIO

from nmpy import __version__
from nmpy.output.manifest import METADATA_DIRECTORY
from nmpy.workflow.common.fitted_model import LoadedModel
from nmpy.workflow.common.refits import FAILED_STATUS, RefitResult
from nmpy.workflow.common.result import ProgressCallback
from nmpy.workflow.common.stable_repr import format_stable_repr
from nmpy.workflow.common.workers import FitFunction, TaskMapper, open_task_mapper


@dataclass(frozen=True)
class FitBatch:
    """Runs each fit at most once. Create it with `open_batch`."""

    completed_fits: dict[str, RefitResult]
    journal: TextIO
    map_tasks: TaskMapper
    progress: ProgressCallback | None

    def run_fits(self, tasks: Mapping[str, object]) -> list[RefitResult]:
        """Return the fits in the order of `tasks`. A key must always identify the same model and data."""
        keys = [key for key in tasks if key not in self.completed_fits]
        results = self.map_tasks([tasks[key] for key in keys])
        for completed_count, (index, fit) in enumerate(results, len(tasks) - len(keys) + 1):
            self.completed_fits[keys[index]] = fit
            if fit.status != FAILED_STATUS:  # a failure may be transient, so it is retried on resume
                # Write the newline first: a killed process may have left a partial line.
                print("\n" + json.dumps([keys[index], *astuple(fit)]), end="", file=self.journal, flush=True)
            if self.progress:
                self.progress(completed_count, len(tasks))
        return [self.completed_fits[key] for key in tasks]


@contextmanager
def open_batch(
    model: LoadedModel,
    settings: object,
    fit: FitFunction,
    workers: int | None,
    scheduler: str | None,
    progress: ProgressCallback | None,
) -> Iterator[FitBatch]:
    """Open a batch, resuming from its journal. The journal is deleted unless an exception is raised.

    The repr of `settings` must include everything that determines the fits other than `model`.
    """
    path = (
        model.path.parent
        / METADATA_DIRECTORY
        / f"{model.path.stem}.{_compute_batch_digest(model, settings)}.fits"
    )
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as journal, open_task_mapper(fit, workers, scheduler) as map_tasks:
        yield FitBatch(_read_journal(path), journal, map_tasks, progress)
    path.unlink(missing_ok=True)


def _compute_batch_digest(model: LoadedModel, settings: object) -> str:
    problem, data = model.problem, model.data
    parameters = (problem.thetas, problem.omegas, problem.sigmas, problem.prior)
    key = (
        __version__,
        settings,
        problem.code,
        problem.kinetics,
        parameters,
        problem.estimations,
        data.labels,
    )
    digest = hashlib.sha256(format_stable_repr(key).encode())
    digest.update(data.values.tobytes())
    return digest.hexdigest()[:16]


def _read_journal(path: Path) -> dict[str, RefitResult]:
    fits = {}
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, TypeError):
            key, *fields = json.loads(line)
            fits[key] = RefitResult(*fields)
    return fits
