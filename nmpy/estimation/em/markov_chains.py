"""The expectation step of SAEM: the current states of a few Markov chains per subject."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.tasks.sampling.jobs import EtaMoments, MetropolisJob
from nmpy.engine.tasks.sampling.metropolis import MetropolisTask
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.expectation import (
    EStepResult,
    build_result,
    compute_memberships,
    compute_weighted_moments,
    shift_proposals,
)
from nmpy.estimation.em.scoring import build_posterior
from nmpy.estimation.em.sensitivities import ParameterSensitivities
from nmpy.estimation.em.settings import EmSettings
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.results.parameters import Estimates

_MODE_SEARCH_INTERVAL = 20  # iterations; each iteration of the first interval searches too
_TARGET_CHAIN_COUNT = 100  # over all subjects, if ISAMPEND allows it


def count_moves(settings: EmSettings, *, is_first: bool) -> tuple[int, int, int, int]:
    """Return `MetropolisJob.move_counts`.

    ISAMPLE_M1A proposes other subjects' ETAs; draws from N(0, OMEGA) replace those without bias.
    """
    min_count = settings.mceta if is_first and settings.mceta > settings.isample_m1 else 0
    return (
        max(settings.isample_m1, min_count) + settings.isample_m1a,
        settings.isample_m1b,
        max(settings.isample_m2, min_count),
        max(settings.isample_m3, min_count),
    )


class MarkovChainEStep:
    """Implements `EStep`. Its objective is -2 log of the joint density, averaged over the chains."""

    def __init__(self, context: EStepContext, settings: EmSettings, generator: np.random.Generator) -> None:
        self._context, self._settings, self._generator = context, settings, generator
        subject_count = context.model.dataset.subject_count
        chain_count = max(settings.isample, min(settings.isampend, -(-_TARGET_CHAIN_COUNT // subject_count)))
        self._memberships = np.full((subject_count, chain_count), -1)  # -1: initially in every subpopulation
        self._scales = np.ones((len(context.subpopulation_indices), subject_count, 2))
        self._iteration = 0
        self.is_tuning = True

    def compute_expectation(self, estimates: Estimates, previous: EStepResult | None) -> EStepResult:
        context = self._context
        all_sensitivities, jobs = [], []
        for subpopulation_index, (proposals, sensitivities) in enumerate(
            self._prepare_proposals(estimates, previous)
        ):
            if previous:
                posterior = previous.posteriors[subpopulation_index]
                points = posterior.points + posterior.sensitivities.compute_eta_shift(estimates)[:, None]
            else:
                points = np.repeat(proposals.means[:, None], self._memberships.shape[1], axis=1)
            all_sensitivities.append(sensitivities)
            jobs.append(self._advance_chains(subpopulation_index, sensitivities, proposals, points))
        posteriors = []
        objectives = np.zeros(len(self._memberships))
        for subpopulation_index, (job, weights) in enumerate(
            zip(jobs, self._draw_memberships(all_sensitivities, jobs), strict=True)
        ):
            joint_deviances = (weights * np.where(weights > 0, job.joint_deviances, 0)).sum(axis=1)
            conditional_objectives = joint_deviances / np.maximum(weights.sum(axis=1), 1e-300)
            moments = compute_weighted_moments(job.points, weights)
            posteriors.append(
                build_posterior(
                    context.samplers[subpopulation_index],
                    all_sensitivities[subpopulation_index],
                    conditional_objectives,
                    moments,
                    job.proposals,
                    job.points,
                    weights,
                )
            )
            objectives += joint_deviances
        self._iteration += 1
        return build_result(context.prior, estimates, posteriors, objectives)

    def _prepare_proposals(
        self, estimates: Estimates, previous: EStepResult | None
    ) -> list[tuple[EtaMoments, ParameterSensitivities]]:
        """Proposals and sensitivities depend only on the parameters, which keeps the sampler exact."""
        context = self._context
        proposals = shift_proposals(previous, estimates)
        if not previous:
            proposals = context.mode_finder.compute_laplace_proposals(estimates, proposals)
        elif self._iteration < _MODE_SEARCH_INTERVAL or self._iteration % _MODE_SEARCH_INTERVAL == 0:
            with suppress(ModelEvaluationError):  # the chains do not require a mode
                proposals = context.mode_finder.compute_laplace_proposals(estimates, proposals)
        else:
            sensitivities = [
                context.sensitivity_calculator.compute_sensitivities(
                    index, estimates, reference=previous.posteriors[index].sensitivities
                )
                for index in context.subpopulation_indices
            ]
            return list(zip(proposals, sensitivities, strict=True))
        return [
            (
                proposal,
                context.sensitivity_calculator.compute_sensitivities(
                    subpopulation_index, estimates, reference=proposal.means
                ),
            )
            for subpopulation_index, proposal in enumerate(proposals)
        ]

    def _advance_chains(
        self,
        subpopulation_index: int,
        sensitivities: ParameterSensitivities,
        proposals: EtaMoments,
        points: Array,
    ) -> MetropolisJob:
        settings, context = self._settings, self._context
        job = MetropolisJob(
            key=int(self._generator.integers(2**63)),
            proposals=proposals,
            move_counts=count_moves(settings, is_first=self._iteration == 0),
            target_acceptance=(settings.iaccept or EmSettings.iaccept) if self.is_tuning else 0,
            is_member=((self._memberships == subpopulation_index) | (self._memberships < 0)).astype(np.int32),
            points=points,
            scales=self._scales[subpopulation_index],
            joint_deviances=np.zeros(points.shape[:2]),
            deviance_ratios=np.zeros(points.shape[:2]),
        )
        if self._iteration % _MODE_SEARCH_INTERVAL == 0 or self._iteration.bit_count() == 1:
            context.samplers[subpopulation_index].update_tolerances(
                sensitivities.parameter_set, proposals, job.key
            )
        return context.samplers[subpopulation_index].run_job(MetropolisTask, sensitivities.parameter_set, job)

    def _draw_memberships(
        self, sensitivities: list[ParameterSensitivities], jobs: list[MetropolisJob]
    ) -> NDArray[np.float64]:
        """Draw each chain's subpopulation; return the weights, (subpopulations, subjects, chains)."""
        chain_count = self._memberships.shape[1]
        ratios = ([job.deviance_ratios[:, chain] for job in jobs] for chain in range(chain_count))
        chain_probabilities = [compute_memberships(sensitivities, item)[1] for item in ratios]
        probabilities = np.ascontiguousarray(np.transpose(chain_probabilities))
        if len(jobs) > 1:
            draws = self._generator.random(self._memberships.shape)
            self._memberships = (draws > probabilities[:-1].cumsum(axis=0)).sum(axis=0)
        return np.asarray(probabilities / chain_count)
