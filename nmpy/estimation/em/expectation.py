"""The results of an expectation step, and the derivatives computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.tasks.sampling.jobs import EtaMoments
from nmpy.estimation.em.sensitivities import ParameterSensitivities
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.mixture import combine_subpopulations
from nmpy.evaluation.prior import compute_prior_penalty
from nmpy.model.parameters import Prior
from nmpy.results.parameters import Estimates


@dataclass(frozen=True)
class SubpopulationPosterior:
    """Each subject's posterior conditional on one subpopulation. Arrays are indexed by subject first."""

    sensitivities: ParameterSensitivities
    probabilities: Array  # of membership
    objectives: Array
    moments: EtaMoments  # of the posterior
    proposals: EtaMoments  # for the next samples
    points: Array  # (subjects, points, ETAs)
    point_derivatives: Array  # (subjects, points, perturbations): of the data's -2 log likelihood
    data_derivatives: Array  # (subjects, perturbations): the mean of `point_derivatives`
    data_information: Array  # (perturbations, perturbations), summed over subjects
    covariance_points: Array | None = None  # importance sampling's larger set, for the covariance step

    def compute_scores(self) -> Array:
        moments = self.moments
        subject_scores = self.sensitivities.compute_scores(
            moments.means[:, None], self.data_derivatives[:, None], moments.covariances[:, None]
        )
        return np.asarray(self.probabilities[:, None] * subject_scores[:, 0])


@dataclass(frozen=True)
class EStepResult:
    """The objective at `estimates`, with one posterior per subpopulation."""

    estimates: Estimates
    posteriors: list[SubpopulationPosterior]
    objectives: Array  # (subjects,)
    value: float  # with the prior's penalty
    error: float | None = None  # its Monte Carlo standard error

    @cached_property
    def scores(self) -> Array:
        """Gradients of the subjects' objectives, (subjects, flat parameters)."""
        return np.asarray(sum(posterior.compute_scores() for posterior in self.posteriors))

    @cached_property
    def information(self) -> Array:
        return np.asarray(
            sum(
                item.sensitivities.compute_information(item.probabilities, item.data_information)
                for item in self.posteriors
            )
        )


class EStep(Protocol):
    """The expectation step of an EM method."""

    def compute_expectation(self, estimates: Estimates, previous: EStepResult | None) -> EStepResult:
        """Continue from `previous` without modifying it. Raise ModelEvaluationError if the model fails."""


def compute_weighted_moments(points: Array, weights: Array) -> EtaMoments:
    """Return the moments of `points`, (subjects, points, ETAs). `weights` need not be normalised."""
    totals = weights.sum(axis=1, keepdims=True)
    weights = np.divide(weights, totals, out=np.zeros_like(weights), where=totals > 0)
    means = (weights[:, None] @ points)[:, 0]
    offsets = points - means[:, None]
    return EtaMoments(means, (weights[..., None] * offsets).mT @ offsets)


def combine_moments(first: EtaMoments, second: EtaMoments, fractions: Array) -> EtaMoments:
    """Return the moments of each subject's mixture, in which `second` has the weight `fractions`."""
    mean_differences, fraction = second.means - first.means, fractions[:, None, None]
    between = fraction * (1 - fraction) * mean_differences[:, :, None] * mean_differences[:, None, :]
    within = first.covariances + fraction * (second.covariances - first.covariances)
    return EtaMoments(first.means + fractions[:, None] * mean_differences, within + between)


def make_equal_weights(probabilities: Array, points: Array) -> Array:
    """Return (subjects, points) weights that divide each subject's probability equally among its points."""
    return np.repeat(probabilities[:, None] / points.shape[1], points.shape[1], axis=1)


def compute_memberships(
    sensitivities: Sequence[ParameterSensitivities], objectives: Sequence[Array]
) -> tuple[Array, Array]:
    """Return the objectives, (subjects,), and membership probabilities, (subjects, subpopulations)."""
    if len(sensitivities) == 1:
        return objectives[0], np.ones((len(objectives[0]), 1))
    mixed = combine_subpopulations(
        np.column_stack([item.mixing_probabilities for item in sensitivities]),
        np.column_stack(objectives),
    )
    return mixed.objectives, mixed.posterior_probabilities


def build_result(
    prior: Prior | None, estimates: Estimates, posteriors: list[SubpopulationPosterior], objectives: Array
) -> EStepResult:
    """Add the prior's penalty. Raise ModelEvaluationError unless the objective and scores are finite."""
    penalty = compute_prior_penalty(prior, estimates)[0] if prior else 0.0
    expectation = EStepResult(estimates, posteriors, objectives, float(objectives.sum()) + penalty)
    if not np.isfinite(expectation.value + expectation.scores.sum()):
        raise ModelEvaluationError(cause="the objective function or its gradient is not a finite number")
    return expectation


def compute_gradient(prior: Prior | None, estimates: Estimates, scores: Array) -> Array:
    """Return the gradient over the flat parameters: the sum of `scores` and the prior's gradient."""
    return np.asarray(scores.sum(axis=0) + (compute_prior_penalty(prior, estimates)[1] if prior else 0))


def shift_proposals(previous: EStepResult | None, estimates: Estimates) -> list[EtaMoments]:
    """Return the proposals of `previous`, with their means shifted to match `estimates`."""
    posteriors = previous.posteriors if previous else []
    return [
        replace(
            posterior.proposals,
            means=posterior.proposals.means + posterior.sensitivities.compute_eta_shift(estimates),
        )
        for posterior in posteriors
    ]
