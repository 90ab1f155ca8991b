"""A compiled model and its data, as the engine reads them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.data.dataset import Dataset
from nmpy.data.exclusion import drop_excluded_records, restore_excluded_records
from nmpy.engine.core.layout import CompiledModel
from nmpy.engine.core.model_data import ModelData, ObservationType
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.core.records import build_data_matrix, build_record_table, compute_l2_groups
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.engine.tasks.thread_pool import ThreadPool
from nmpy.evaluation.perturbations import ParameterPerturbations
from nmpy.evaluation.subject_runner import SubjectRunner
from nmpy.model.problem import Problem
from nmpy.model.steps import Likelihood
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.results.parameters import Estimates

_OBSERVATION_TYPES = {
    Likelihood.PREDICTION: ObservationType.PREDICTION,
    Likelihood.LIKELIHOOD: ObservationType.LIKELIHOOD,
    Likelihood.MINUS_2LL: ObservationType.MINUS_2LL,
}
_RECORDS_PER_THREAD = 1000  # for linear models, fewer records do not justify the cost of waking a thread


class EngineModel:
    """A compiled model with its data set and parameter space, in the form that the engine's tasks require.

    ETA arrays have shape (subjects, ETAs). The caller owns `thread_pool`. `replicate` is (number, count) of
    the simulation subproblem that generated `dataset`, or (0, 0).
    """

    def __init__(
        self,
        problem: Problem,
        dataset: Dataset,
        compiled_model: CompiledModel,
        space: ParameterSpace,
        thread_pool: ThreadPool,
        replicate: tuple[int, int] = (0, 0),
    ) -> None:
        dataset = restore_excluded_records(dataset)
        self.problem, self.dataset, self.space, self.replicate = problem, dataset, space, replicate
        self._compiled_model = compiled_model
        self.layout = layout = compiled_model.layout
        self.observation_type = (
            _OBSERVATION_TYPES[problem.estimations[-1].likelihood]
            if problem.estimations
            else ObservationType.PREDICTION
        )
        self.data = build_data_matrix(dataset, layout.columns)
        groups = compute_l2_groups(dataset)
        self.records = build_record_table(dataset, groups, self.data[:, layout.guarded_columns])
        self.model_data = self.create_model_data()
        max_threads = len(self.records) // _RECORDS_PER_THREAD if layout.is_linear else dataset.subject_count
        self.runner = SubjectRunner(
            problem.code, self.model_data, self.observation_type, thread_pool, max_threads
        )

    def create_model_data(self, relative_tolerance: float | None = None) -> ModelData:
        """Return a new ModelData on the same arrays. `relative_tolerance` replaces the ODE solver's."""
        problem, kinetics = self.problem, self.problem.kinetics
        if kinetics and relative_tolerance:
            kinetics = replace(kinetics, relative_tolerance=relative_tolerance)
        eps_blocks = [number for number, block in enumerate(problem.sigmas) for _ in range(block.size)]
        return ModelData(
            self._compiled_model,
            kinetics,
            self.records,
            self.data,
            self.dataset.starts,
            len(problem.thetas),
            problem.eta_count,
            eps_blocks,
        )

    def bind_dataset(self, dataset: Dataset, replicate: tuple[int, int]) -> "EngineModel":
        """Return the same model bound to `dataset`, which is that of `replicate`."""
        other = EngineModel(
            self.problem, dataset, self._compiled_model, self.space, self.runner.thread_pool, replicate
        )
        other._empty_perturbations = self._empty_perturbations
        return other

    def drop_excluded_records(self) -> "EngineModel":
        """Return the model for estimation and covariance: without the records with MDV 100 or 101."""
        dataset = drop_excluded_records(self.dataset)
        return self if dataset is self.dataset else self.bind_dataset(dataset, self.replicate)

    @property
    def subpopulations(self) -> range:
        """The values of MIXNUM; just 0 without a mixture."""
        count = self.problem.subpopulation_count
        return range(1, count + 1) if count else range(1)

    @cached_property
    def observed_subjects(self) -> Mask:
        return np.logical_or.reduceat(self.dataset.observed, self.dataset.starts[:-1])

    def make_zero_etas(self) -> Array:
        """Return a new array of zeros, shape (subjects, ETAs)."""
        return np.zeros((self.dataset.subject_count, self.problem.eta_count))

    def build_parameter_set(
        self,
        estimates: Estimates,
        subpopulation: int = 0,
        perturbations: ParameterPerturbations | None = None,
        carried_values: Array | None = None,
    ) -> ParameterSet:
        """Build the engine's parameter set; raise ModelEvaluationError if OMEGA is not positive definite.

        `carried_values` has shape (perturbations, subjects + 1, carried variables). If None, it is computed
        by one pass for each perturbation.
        """
        perturbations = perturbations or self._empty_perturbations
        carried_count = self.model_data.carried_variable_count
        zeros = np.zeros(
            (len(perturbations.parameter_indices), self.dataset.subject_count + 1, carried_count)
        )
        parameter_set = perturbations.build_parameter_set(
            estimates, zeros if carried_values is None else carried_values
        )
        parameter_set = replace(parameter_set, subpopulation=subpopulation, replicate=self.replicate)
        if carried_values is None and carried_count:
            for perturbation in range(len(zeros)):
                self.runner.run_output_job_past_failures(
                    parameter_set, self.make_zero_etas(), OutputJob(carries_values=True), perturbation
                )
        return parameter_set

    @cached_property
    def _empty_perturbations(self) -> ParameterPerturbations:
        return ParameterPerturbations(
            self.problem, self.layout, self.space.initial, np.zeros_like(self.space.estimated)
        )
