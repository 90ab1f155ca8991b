"""How the parameters affect each subject: its MU values and its mixing probabilities.

The expected gradient of -2 log of the joint density is that of the objective (Fisher's identity). With
P = Ω⁻¹, and the ETAs decreasing by d per unit of a parameter (see scoring.pyx), a subject's gradient is

    data derivative − 2 d′Pη    for that parameter,        P − Pηη′P    for Ω.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.sampling.jobs import DirectionJob
from nmpy.engine.tasks.sampling.scoring import DirectionTask
from nmpy.estimation.em.task_runner import SamplingTaskRunner
from nmpy.estimation.population_fitter import PopulationFitter
from nmpy.evaluation.dependency_detection import perturb_thetas
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.eta_dependencies import find_threshold_etas
from nmpy.evaluation.mixture import compute_mixing_probabilities, differentiate_mixing_probabilities
from nmpy.results.parameters import Estimates, get_lower_triangle_indices


@dataclass(frozen=True)
class ParameterSensitivities:
    """How the parameters affect each subject, conditional on one subpopulation."""

    parameter_set: ParameterSet
    active_etas: Mask  # (subjects, ETAs)
    directions: Array  # (subjects, perturbations, ETAs)
    mixing_probabilities: Array  # (subjects,): the P of $MIX, or ones
    log_probability_derivatives: Array  # (subjects, perturbations): of log(mixing_probabilities)

    @cached_property
    def flat_values(self) -> Array:
        return self.parameter_set.estimates.flatten_values()

    def compute_eta_shift(self, estimates: Estimates) -> Array:
        """Return the change of the ETAs, (subjects, ETAs), along `directions` up to `estimates`."""
        changes = (estimates.flatten_values() - self.flat_values)[self.parameter_set.parameter_indices]
        return np.asarray(np.einsum("v,sve->se", -changes, self.directions))

    def compute_scores(
        self, etas: Array, data_derivatives: Array, covariances: Array | None, rows: slice = slice(None)
    ) -> Array:
        """Return the gradients of subjects `rows`, (subjects, points, flat parameters).

        All arguments are indexed by subject and point first. `covariances`, if given, are those of the ETAs
        about each point.
        """
        precision, parameter_count = self.parameter_set.precision, len(self.flat_values)
        first, second = get_lower_triangle_indices(len(precision))
        precision_etas = etas @ precision
        omega_terms = precision[first, second] - precision_etas[..., first] * precision_etas[..., second]
        if covariances is not None:
            omega_terms -= (precision @ covariances @ precision)[..., first, second]
        multiplicities = (self.active_etas[rows, first] & self.active_etas[rows, second]) * (
            2.0 - (first == second)
        )
        scores = np.zeros((*etas.shape[:2], parameter_count))
        scores[..., parameter_count - len(first) :] = omega_terms * multiplicities[:, None]
        perturbation_terms = data_derivatives - 2 * (
            precision_etas @ self.directions[rows].mT + self.log_probability_derivatives[rows, None]
        )
        scores[..., self.parameter_set.parameter_indices[1:]] += perturbation_terms[..., 1:]
        return scores

    def compute_information(self, probabilities: Array, data_information: Array) -> Array:
        """Return half the expected Hessian over the flat parameters, given the ETAs and memberships."""
        precision, parameter_count = self.parameter_set.precision, len(self.flat_values)
        first, second = get_lower_triangle_indices(len(precision))
        symmetry_factors = np.where(first == second, 0.5, 1.0)
        left, right = precision[first], precision[second]
        omega_terms = left[:, first] * right[:, second] + left[:, second] * right[:, first]
        information = np.zeros((parameter_count, parameter_count))
        omega_slice = slice(parameter_count - len(first), parameter_count)
        information[omega_slice, omega_slice] = omega_terms * np.outer(
            symmetry_factors * (probabilities @ self.active_etas)[first], symmetry_factors
        )
        weighted_directions = probabilities[:, None, None] * (self.directions @ precision)
        perturbation_terms = data_information + np.tensordot(
            weighted_directions, self.directions, ([0, 2], [0, 2])
        )
        perturbation_terms += (
            probabilities * self.log_probability_derivatives.T
        ) @ self.log_probability_derivatives
        indices = self.parameter_set.parameter_indices[1:]
        information[indices[:, None], indices] += perturbation_terms[1:, 1:]
        return information


class SensitivityCalculator:
    """Computes `ParameterSensitivities`. Raises ModelEvaluationError if the model fails."""

    def __init__(
        self,
        model: EngineModel,
        task_runner: SamplingTaskRunner,
        fitter: PopulationFitter,
        estimates: Estimates,
    ) -> None:
        self._model, self._task_runner, self._fitter = model, task_runner, fitter
        self.threshold_etas = find_threshold_etas(model)
        self._mixing_perturbations = self._find_mixing_perturbations(estimates)

    def compute_sensitivities(
        self, subpopulation_index: int, estimates: Estimates, *, reference: Array | ParameterSensitivities
    ) -> ParameterSensitivities:
        """Directions of non-MU parameters are computed at the ETAs `reference`, or copied from it."""
        subpopulation = self._fitter.subpopulations[subpopulation_index]
        parameter_set = subpopulation.build_parameter_set(estimates, self._fitter.perturbations)
        dependencies = subpopulation.dependencies
        subject_count, eta_count = dependencies.active_etas.shape
        shape = (subject_count, len(parameter_set.parameter_indices), eta_count)
        directions, reference_etas = (
            (reference.directions.copy(), None)
            if isinstance(reference, ParameterSensitivities)
            else (np.zeros(shape), reference)
        )
        self._task_runner.run_job(
            DirectionTask,
            parameter_set,
            dependencies,
            DirectionJob(reference_etas, directions),
            is_serial=reference_etas is None,
        )
        if self.threshold_etas:
            # A finite difference along such an ETA would omit the probability mass that crosses the
            # threshold.
            is_mu_theta = np.zeros((subject_count, len(estimates.flatten_values())), dtype=bool)
            is_mu_theta[:, : len(estimates.theta)] = dependencies.mu_thetas
            directions[:, :, self.threshold_etas] *= is_mu_theta[:, parameter_set.parameter_indices, None]
        return ParameterSensitivities(
            parameter_set,
            dependencies.active_etas > 0,
            directions,
            *self._differentiate_log_probabilities(subpopulation_index, parameter_set),
        )

    def _differentiate_log_probabilities(
        self, subpopulation_index: int, parameter_set: ParameterSet
    ) -> tuple[Array, Array]:
        log_derivatives = np.zeros((self._model.dataset.subject_count, len(parameter_set.parameter_indices)))
        if len(self._model.subpopulations) == 1:
            return np.ones(len(log_derivatives)), log_derivatives
        all_probabilities = compute_mixing_probabilities(self._model, parameter_set)
        derivatives = differentiate_mixing_probabilities(
            self._model, parameter_set, all_probabilities, self._mixing_perturbations
        )[:, :, subpopulation_index].T
        probabilities = all_probabilities[:, [subpopulation_index]]
        np.divide(derivatives, probabilities, out=log_derivatives, where=probabilities > 0)
        return probabilities[:, 0], log_derivatives

    def _find_mixing_perturbations(self, estimates: Estimates) -> list[int]:
        if len(self._model.subpopulations) == 1:
            return []
        parameter_set = self._fitter.subpopulations[0].build_parameter_set(
            perturb_thetas(self._model, estimates), self._fitter.perturbations
        )
        derivatives = differentiate_mixing_probabilities(
            self._model,
            parameter_set,
            compute_mixing_probabilities(self._model, parameter_set),
            range(1, len(parameter_set.parameter_indices)),
        )
        return [perturbation for perturbation, derivative in enumerate(derivatives) if derivative.any()]
