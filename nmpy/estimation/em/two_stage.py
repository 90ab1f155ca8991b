"""The expectation step of ITS: each posterior is approximated by a normal distribution at its mode."""

from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.tasks.sampling.jobs import EtaMoments
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.expectation import (
    EStepResult,
    SubpopulationPosterior,
    build_result,
)
from nmpy.estimation.em.scoring import build_posterior
from nmpy.results.parameters import Estimates


class TwoStageEStep:
    """Implements `EStep` without sampling."""

    def __init__(self, context: EStepContext) -> None:
        self._context = context

    def compute_expectation(self, estimates: Estimates, previous: EStepResult | None) -> EStepResult:
        context = self._context
        population_fit = context.mode_finder.find_modes(estimates, with_scores=True)
        covariance_fit = context.mode_finder.fitter.fit_subjects(estimates, with_scores=False)
        posteriors = []
        for subpopulation_index, fits in enumerate(covariance_fit.fits):
            moments = EtaMoments(fits.etas, fits.covariances)
            sensitivities = context.sensitivity_calculator.compute_sensitivities(
                subpopulation_index, estimates, reference=fits.etas
            )
            weights = population_fit.posterior_probabilities[:, subpopulation_index, None]
            posterior = build_posterior(
                context.samplers[subpopulation_index],
                sensitivities,
                fits.objectives,
                moments,
                moments,
                fits.etas[:, None],
                weights,
            )
            posteriors.append(
                self._apply_conditional_scores(
                    subpopulation_index, posterior, population_fit.fits[subpopulation_index].scores
                )
            )
        return build_result(context.prior, estimates, posteriors, population_fit.subject_objectives)

    def _apply_conditional_scores(
        self, subpopulation_index: int, posterior: SubpopulationPosterior, scores: Array
    ) -> SubpopulationPosterior:
        """Use the conditional objective's `scores` for SIGMA and for THETAs that are not MU-referenced.

        Derivatives at the mode alone would ignore the posterior variance and underestimate SIGMA.
        """
        parameter_set, mu_thetas = (
            posterior.sensitivities.parameter_set,
            self._context.mode_finder.fitter.subpopulations[subpopulation_index].dependencies.mu_thetas,
        )
        omega_count = len(parameter_set.precision) * (len(parameter_set.precision) + 1) // 2
        uses_score = np.zeros(scores.shape, dtype=bool)
        uses_score[:, : scores.shape[1] - omega_count] = True
        uses_score[:, : mu_thetas.shape[1]] = mu_thetas == 0
        prior_terms = (
            posterior.sensitivities.directions
            @ (posterior.moments.means @ parameter_set.precision)[..., None]
        )[..., 0]
        data_derivatives = np.where(
            uses_score[:, parameter_set.parameter_indices],
            scores[:, parameter_set.parameter_indices] + 2 * prior_terms,
            posterior.data_derivatives,
        )
        return replace(posterior, data_derivatives=data_derivatives)
