"""Runs the sampling jobs of one subpopulation, at the ODE tolerances selected for it."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.sampling.importance import ImportanceTask
from nmpy.engine.tasks.sampling.jobs import EtaMoments, ImportanceJob
from nmpy.engine.tasks.sampling.sampling_task import SamplingTask
from nmpy.estimation.em.task_runner import SamplingTaskRunner
from nmpy.estimation.em.tolerances import SamplingTolerances, select_loosest_tolerances
from nmpy.estimation.subpopulation_fitter import SubpopulationFitter
from nmpy.evaluation.engine_model import EngineModel

_TRIAL_SAMPLES_PER_SUBJECT = 4  # to test a tolerance
_MIN_TRIAL_SAMPLES = 128  # over all subjects

_Job = TypeVar("_Job")


class SubpopulationSampler:
    """Owns a subpopulation's `tolerances`. Its methods raise ModelEvaluationError if the model fails."""

    def __init__(
        self, model: EngineModel, task_runner: SamplingTaskRunner, fitter: SubpopulationFitter
    ) -> None:
        self._model, self._task_runner, self._fitter = model, task_runner, fitter
        self.tolerances = SamplingTolerances()

    def run_job(self, task_type: type[SamplingTask[_Job]], parameter_set: ParameterSet, job: _Job) -> _Job:
        """Fill and return `job`, at the selected tolerance of the scalar solver."""
        return self._task_runner.run_job(
            task_type, parameter_set, self._fitter.dependencies, job, self.tolerances.scalar
        )

    def run_importance_sampling(
        self, parameter_set: ParameterSet, job: ImportanceJob, tolerances: SamplingTolerances
    ) -> ImportanceJob:
        """Fill the output arrays of `job`, and return a job that shares them."""
        job = replace(job, batch_tolerance=tolerances.batch)
        return self._task_runner.run_job(
            ImportanceTask, parameter_set, self._fitter.dependencies, job, tolerances.scalar
        )

    def update_tolerances(
        self,
        parameter_set: ParameterSet,
        proposals: EtaMoments,
        key: int,
        standard_error: float | None = None,
    ) -> None:
        """Select the ODE tolerances with samples from `proposals`.

        Importance sampling passes the objective's `standard_error`, which also allows the batch solver.
        """

        def compute_objectives(tolerances: SamplingTolerances) -> Array:
            count = max(_TRIAL_SAMPLES_PER_SUBJECT, _MIN_TRIAL_SAMPLES // len(proposals.means))
            counts = np.full(len(proposals.means), count, dtype=np.int32)
            job = ImportanceJob.create_empty(key, proposals, counts, parameter_set.estimates.omega, 0)
            return self.run_importance_sampling(parameter_set, job, tolerances).objectives

        kinetics = self._model.problem.kinetics
        if kinetics and not self._model.layout.is_linear:
            self.tolerances = select_loosest_tolerances(
                kinetics.relative_tolerance,
                compute_objectives,
                standard_error or 0,
                allows_batching=standard_error is not None,
            )
