"""Runs the engine's sampling tasks on all threads, at the ODE tolerance that each job needs."""

from __future__ import annotations

from typing import Any, TypeVar

from nmpy.engine.core.model_data import ModelData
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.sampling.sampling_task import SamplingTask
from nmpy.engine.tasks.subject_fits import SubjectDependencies
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError

_Job = TypeVar("_Job")


class SamplingTaskRunner:
    """Caches one task per thread for each task type and tolerance."""

    def __init__(self, model: EngineModel, interaction: bool) -> None:
        self._model, self._interaction = model, interaction
        self._model_data_by_tolerance: dict[float, ModelData] = {}
        self._tasks: dict[tuple[type, float | None], list[SamplingTask[Any]]] = {}

    @property
    def pass_count(self) -> int:
        return sum(task.pass_count for tasks in self._tasks.values() for task in tasks)

    def run_job(
        self,
        task_type: type[SamplingTask[_Job]],
        parameter_set: ParameterSet,
        dependencies: SubjectDependencies,
        job: _Job,
        tolerance: float | None = None,
        *,
        is_serial: bool = False,
    ) -> _Job:
        """Fill and return `job`. Raise ModelEvaluationError if a subject fails.

        `tolerance` overrides the model's relative ODE tolerance. `is_serial` uses only the calling thread.
        """
        model = self._model
        if tolerance and tolerance not in self._model_data_by_tolerance:
            self._model_data_by_tolerance[tolerance] = model.create_model_data(tolerance)
        model_data = self._model_data_by_tolerance[tolerance] if tolerance else model.model_data
        if (task_type, tolerance) not in self._tasks:
            thread_indices = range(min(model.runner.thread_pool.thread_count, model_data.subject_count))
            self._tasks[task_type, tolerance] = [
                task_type(model_data, model.observation_type, self._interaction) for _ in thread_indices
            ]
        tasks = self._tasks[task_type, tolerance][: 1 if is_serial else None]
        for task in tasks:
            task.load_job(parameter_set, dependencies, job)
        if failure := model.runner.thread_pool.run_tasks(model_data, tasks):
            raise ModelEvaluationError(failure, parameter_set)
        return job
