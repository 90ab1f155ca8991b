"""Predictions for every record, at given estimates and ETAs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.core.failure import SubjectFailure
from nmpy.engine.core.layout import VariableSlot
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.phase_variables import find_phase_variables
from nmpy.model.ir.phases import FINALISATION_CALL, find_phase_statement_indices
from nmpy.results.parameters import Estimates

# The reserved variables that control the computation of residuals.
_RESIDUAL_CONTROL_VARIABLES = ("MDVRES", "DV_LOQ", "DV_LAQ", "CDF_L", "CDF_LA")
_MAX_HALVINGS = 8
_RECORD_FIELDS = ("f", "g", "h", "d", "observation_types", "variables")

WriteOutput = list[tuple[int, list[float]]]  # (statement index, values) of each executed WRITE


class Predictor:
    """Evaluates the model on all records. ETA arrays have shape (subjects, ETAs).

    `subpopulation_numbers` holds each subject's MIXEST, or zeros without a mixture. If the model fails for a
    subject, ModelEvaluationError is raised; with `lenient`, the results are NaN and the error is stored in
    `evaluation_errors` by subject index.
    """

    def __init__(
        self,
        model: EngineModel,
        estimates: Estimates,
        subpopulation_numbers: NDArray[np.intp],
        *,
        lenient: bool = False,
    ) -> None:
        self._model, self._subpopulation_numbers, self._is_lenient = model, subpopulation_numbers, lenient
        self.evaluation_errors: dict[int, ModelEvaluationError] = {}
        self._parameter_sets = {
            int(number): model.build_parameter_set(estimates, int(number))
            for number in np.flatnonzero(np.bincount(subpopulation_numbers))
        }
        slots = model.layout.slots
        self._control_slots = {name: slots[name] for name in _RESIDUAL_CONTROL_VARIABLES if name in slots}
        self.write_output: WriteOutput = []  # by the last copying pass
        self.initial_write_output: WriteOutput = []  # by the initialisation before it

    def predict_records(self, etas: Array, *, derivatives: bool = True) -> RecordPredictions:
        """Return the predictions at `etas`, with ETA derivatives if `derivatives` is set."""
        predictions, errors = self._try_prediction(etas, derivatives=derivatives)
        self._record_errors(errors)
        return predictions

    def predict_sample(self, etas: Array) -> RecordPredictions:
        """Predict with NPDE_MODE=1. If a subject fails (e.g. by underflow), halve its ETAs and retry."""
        etas = etas.copy()
        for _ in range(_MAX_HALVINGS):
            predictions, errors = self._try_prediction(etas, derivatives=False, npde_mode=1)
            if not errors:
                break
            etas[list(errors)] *= 0.5
        self._record_errors(errors)
        return predictions

    def run_copying_pass(
        self,
        etas: Array,
        slots: Mapping[str, VariableSlot],
        comact: int,
        saved_slots: tuple[VariableSlot, ...] = (),
        previous: RecordPredictions | None = None,
    ) -> RecordPredictions:
        """Run all of the code, subject by subject, and store its WRITE output in `write_output`.

        `previous` is the result of the preceding copying pass, with the same `slots`.
        """
        job = replace(
            self._create_job(tuple(slots.values()), derivatives=True),
            carries_values=True,
            runs_write_statements=True,
            comact=comact,
            saved_slots=saved_slots,
            subpopulations=self._subpopulation_numbers.astype(np.int32),
        )
        if previous and slots:
            job = replace(job, previous_variables=np.column_stack([previous.variables[key] for key in slots]))
        parameter_set = next(iter(self._parameter_sets.values()))
        failures = self._model.runner.run_output_job_past_failures(
            parameter_set, np.ascontiguousarray(etas), job
        )
        self._record_errors(self._reject_subjects(failures, job))
        task = self._model.runner.output_tasks[0]
        count = task.initial_write_count
        self.initial_write_output, self.write_output = (
            task.write_outputs[:count],
            task.write_outputs[count:],
        )
        return self._collect_predictions(job, slots)

    def run_finalization_block(
        self, previous_values: Mapping[int, float]
    ) -> tuple[WriteOutput, dict[int, float]]:
        """Run the ICALL=3 code on the variables of the last copying pass.

        Return its WRITE output and finalized values. `previous_values` are those of the previous subproblem.
        """
        model = self._model
        code, task = model.problem.code, model.runner.output_tasks[0]
        if not (finalization_indices := find_phase_statement_indices(code, FINALISATION_CALL)):
            return [], {}
        carried_values = next(iter(self._parameter_sets.values())).carried_values[0, -1]
        carried_values[list(previous_values)] = list(previous_values.values())
        count = len(task.write_outputs)
        task.run_icall_phase(FINALISATION_CALL, model.dataset.subject_count, finalization_indices)
        values = {index: float(carried_values[index]) for index in find_phase_variables(code, model.layout)}
        return task.write_outputs[count:], values

    def _record_errors(self, errors: Mapping[int, ModelEvaluationError]) -> None:
        if errors and not self._is_lenient:
            raise errors[min(errors)]
        self.evaluation_errors |= errors

    def _try_prediction(
        self, etas: Array, *, derivatives: bool, npde_mode: int = 0
    ) -> tuple[RecordPredictions, dict[int, ModelEvaluationError]]:
        etas = np.ascontiguousarray(etas)
        merged = None
        errors: dict[int, ModelEvaluationError] = {}
        for number, parameter_set in self._parameter_sets.items():
            job = replace(
                self._create_job(tuple(self._control_slots.values()), derivatives), npde_mode=npde_mode
            )
            failures = self._model.runner.run_output_job_past_failures(parameter_set, etas, job)
            errors |= self._reject_subjects(
                [f for f in failures if self._subpopulation_numbers[f.subject] == number], job
            )
            merged = self._merge_jobs(merged, job, self._subpopulation_numbers == number) if merged else job
        assert merged is not None
        return self._collect_predictions(merged, self._control_slots), errors

    def _reject_subjects(
        self, failures: list[SubjectFailure], job: OutputJob
    ) -> dict[int, ModelEvaluationError]:
        """Set each failed subject's results to NaN from the failing record on."""
        for failure in failures:
            failed_records = slice(failure.record, self._model.dataset.starts[failure.subject + 1])
            job.f[failed_records] = job.variables[failed_records] = np.nan
        return {
            f.subject: ModelEvaluationError(f, self._parameter_sets[self._subpopulation_numbers[f.subject]])
            for f in failures
        }

    def _collect_predictions(self, job: OutputJob, slots: Mapping[str, VariableSlot]) -> RecordPredictions:
        variables = dict(zip(slots, job.variables.T, strict=True))
        return RecordPredictions(
            job.f, job.g, job.h, job.d, job.observation_types, self._split_covariances(job), variables
        )

    def _create_job(self, slots: tuple[VariableSlot, ...], derivatives: bool) -> OutputJob:
        model_data, count = self._model.model_data, len(self._model.records)
        return replace(
            OutputJob.create_for_records(model_data, count, slots, derivatives=derivatives),
            covariances=np.zeros(self._covariance_offsets[-1]),
            covariance_offsets=self._covariance_offsets,
        )

    def _merge_jobs(self, merged: OutputJob, job: OutputJob, subjects: NDArray[np.bool_]) -> OutputJob:
        records = np.repeat(subjects, np.diff(self._model.dataset.starts))
        for name in _RECORD_FIELDS:
            getattr(merged, name)[records] = getattr(job, name)[records]
        elements = np.repeat(subjects, np.diff(self._covariance_offsets))
        merged.covariances[elements] = job.covariances[elements]
        return merged

    @cached_property
    def _covariance_offsets(self) -> NDArray[np.int64]:
        dataset = self._model.dataset
        counts = np.add.reduceat(dataset.observed, dataset.starts[:-1], dtype=np.int64)
        return np.concatenate([[0], np.cumsum(counts**2 * (self._model.model_data.max_group_size > 1))])

    def _split_covariances(self, job: OutputJob) -> list[Array] | None:
        if not job.covariances.size:
            return None
        elements = np.split(job.covariances, self._covariance_offsets[1:-1])
        return [matrix.reshape(2 * [round(len(matrix) ** 0.5)]) for matrix in elements]
