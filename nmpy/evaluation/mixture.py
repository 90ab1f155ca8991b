"""Combines a subject's likelihoods under each subpopulation: L = −2 log Σ pₖ exp(−Lₖ/2)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError


@dataclass(frozen=True)
class MixtureLikelihood:
    """Each subject's mixture objective and subpopulation probabilities."""

    objectives: Array  # shape (subjects,)
    posterior_probabilities: Array  # shape (subjects, subpopulations)
    likelihood_ratios: Array  # posterior over mixing probabilities


def compute_mixing_probabilities(
    model: EngineModel, parameter_set: ParameterSet, perturbation: int = 0
) -> Array:
    """Return P of $MIX, shape (subjects, subpopulations). Raise ModelEvaluationError if $MIX fails."""
    shape = (model.dataset.subject_count, model.layout.slots["P"].shape[0])
    job = OutputJob(mixture_probabilities=np.zeros(shape), evaluates_records=False)
    if failure := model.runner.run_output_job(parameter_set, model.make_zero_etas(), job, perturbation):
        raise ModelEvaluationError(failure, parameter_set)
    return job.mixture_probabilities[:, : len(model.subpopulations)]


def differentiate_mixing_probabilities(
    model: EngineModel, parameter_set: ParameterSet, probabilities: Array, perturbations: Iterable[int]
) -> Array:
    """Return forward differences from the unperturbed `probabilities`; zero outside `perturbations`.

    The shape is (perturbations of `parameter_set`, subjects, subpopulations).
    """
    derivatives = np.zeros((len(parameter_set.parameter_indices), *probabilities.shape))
    for perturbation in perturbations:
        change = compute_mixing_probabilities(model, parameter_set, perturbation) - probabilities
        derivatives[perturbation] = change / parameter_set.step_sizes[perturbation]
    return derivatives


def combine_subpopulations(mixing_probabilities: Array, objectives: Array) -> MixtureLikelihood:
    """Combine the subpopulations' objectives. Both arguments have shape (subjects, subpopulations).

    Raise ModelEvaluationError if `mixing_probabilities` are negative or do not sum to 1.
    """
    if not (
        mixing_probabilities.min() >= -1e-12 and np.allclose(mixing_probabilities.sum(axis=1), 1, atol=1e-3)
    ):
        raise ModelEvaluationError(
            cause="the probabilities P of $MIX must lie between 0 and 1, and add up to 1"
        )
    min_objectives = np.where(mixing_probabilities > 0, objectives, np.inf).min(axis=1, keepdims=True)
    likelihoods = np.exp(np.minimum(-0.5 * (objectives - min_objectives), 300))
    total = (mixing_probabilities * likelihoods).sum(axis=1, keepdims=True)
    return MixtureLikelihood(
        (min_objectives - 2 * np.log(total))[:, 0],
        mixing_probabilities * likelihoods / total,
        likelihoods / total,
    )


def add_mixing_scores(
    model: EngineModel,
    parameter_set: ParameterSet,
    mixing_probabilities: Array,
    mixture: MixtureLikelihood,
    scores: Array,
) -> None:
    """Add to `scores`, in place, the THETA derivatives through the mixing probabilities."""
    indices = parameter_set.parameter_indices
    perturbations = [n for n in range(1, len(indices)) if indices[n] < len(parameter_set.estimates.theta)]
    derivatives = differentiate_mixing_probabilities(
        model, parameter_set, mixing_probabilities, perturbations
    )[perturbations]
    scores[:, indices[perturbations]] -= 2 * (mixture.likelihood_ratios * derivatives).sum(axis=2).T
