"""The iterations of ITS, IMP, IMPMAP and DIRECT, and those of SAEM."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.convergence import ConvergenceTest
from nmpy.estimation.em.expectation import EStep, EStepResult, SubpopulationPosterior, combine_moments
from nmpy.estimation.em.markov_chains import MarkovChainEStep
from nmpy.estimation.em.maximisation import apply_step, compute_complete_information, compute_scoring_step
from nmpy.estimation.em.settings import EmSettings
from nmpy.results.estimation import Iteration, Status
from nmpy.results.parameters import Estimates

_MAX_OBJECTIVE_INCREASE = 2.0  # per iteration, in addition to Monte Carlo noise
_STANDARD_ERROR_MULTIPLE = 5  # Monte Carlo standard errors that count as noise
_ANNEALED_ITERATIONS = 100
_COOLING_FACTOR = 0.95  # minimum ratio of an annealed variance to its previous value
_ANNEALS_OMEGA, _ANNEALS_SIGMA = 1, 2  # bits of CONSTRAIN
_GAIN_DECAY = 0.6  # slower than 1/k, since the iterates are averaged (Polyak and Juditsky, 1992)
_INFORMATION_GAIN = 0.1


class _StepFailureError(Exception):
    """The model fails at every step from the latest estimates."""


class EmIterations:
    """The EM loop. After any termination, `latest` has the results and `scores` the subjects' gradients."""

    def __init__(
        self,
        context: EStepContext,
        e_step: EStep,
        settings: EmSettings,
        convergence_test: ConvergenceTest,
        start: Estimates,
        on_iteration: Callable[[Iteration], None],
    ) -> None:
        self._context, self._e_step, self._settings = context, e_step, settings
        self._convergence_test = convergence_test
        self._on_iteration = on_iteration
        self._space = context.model.space
        self._updates_estimates = not settings.eonly and self._space.size > 0
        self.latest = self._current = e_step.compute_expectation(start, None)
        self.scores = self.latest.scores

    def run_iterations(self) -> Status:
        """Iterate and return the termination status. A KeyboardInterrupt gives Status.INTERRUPTED."""
        try:
            converged = self._iterate_to_convergence()
        except KeyboardInterrupt:
            return Status.INTERRUPTED
        except _StepFailureError:
            return Status.STALLED
        if not self._updates_estimates:
            return Status.EVALUATED
        if not self._convergence_test.is_active:
            return Status.NOT_TESTED
        return Status.CONVERGED if converged else Status.OUT_OF_EVALUATIONS

    def _iterate_to_convergence(self) -> bool:
        self._report_iteration(self._settings.first_iteration)
        for number in range(self._settings.first_iteration + 1, self._settings.niter + 1):
            previous = self._current
            max_objective = (
                previous.value + _MAX_OBJECTIVE_INCREASE + _STANDARD_ERROR_MULTIPLE * (previous.error or 0)
                if self._updates_estimates
                else np.inf
            )
            self._advance_estimates(
                self._compute_step(compute_complete_information(self._context, previous)), max_objective
            )
            self._report_iteration(number)
            if self._convergence_test.check_convergence(self.latest.estimates, self.latest.value):
                return True
        return False

    def _compute_step(self, information: Array, min_variance_ratios: Array | float = 0) -> Array:
        if not self._updates_estimates:
            return np.zeros(len(self._space.estimated))
        return compute_scoring_step(self._context, self._current, information, min_variance_ratios)

    def _advance_estimates(self, step: Array, max_objective: float = np.inf) -> None:
        expectation = apply_step(self._e_step, self._space, self._current, step, max_objective)
        if expectation is None:
            raise _StepFailureError
        self.latest = self._current = expectation
        self.scores = expectation.scores

    def _report_iteration(self, number: int) -> None:
        self._on_iteration(Iteration(number, self.latest.value, self.latest.estimates))


class SaemIterations(EmIterations):
    """SAEM: a burn-in with gain 1, then an accumulation phase with decreasing gain and averaged iterates."""

    _e_step: MarkovChainEStep

    def _iterate_to_convergence(self) -> bool:
        converged = self._run_burn_in()
        self._e_step.is_tuning = False
        self._run_accumulation()
        return converged

    def _run_burn_in(self) -> bool:
        settings, initial = self._settings, self._space.initial
        annealed_count = min(_ANNEALED_ITERATIONS, settings.nburn // 2) if settings.constrain % 4 else 0
        min_variance_ratios = Estimates(
            np.zeros_like(initial.theta),
            np.full_like(initial.omega, _COOLING_FACTOR * bool(settings.constrain & _ANNEALS_OMEGA)),
            np.full_like(initial.sigma, _COOLING_FACTOR * bool(settings.constrain & _ANNEALS_SIGMA)),
        ).flatten_values()
        for index in range(settings.nburn):
            self._report_iteration(index - settings.nburn)
            information = compute_complete_information(self._context, self._current)
            self._advance_estimates(
                self._compute_step(information, min_variance_ratios if index < annealed_count else 0)
            )
            if index >= annealed_count and self._convergence_test.check_convergence(
                self.latest.estimates, self.latest.value
            ):
                return True
        return False

    def _run_accumulation(self) -> None:
        self._report_iteration(0)
        # The information is lagged: an estimate from the same points as the gradient would bias the step.
        lagged_information = compute_complete_information(self._context, self._current)
        for number in range(1, self._settings.niter + 1):
            mean, mean_scores = self.latest, self.scores
            step = number**-_GAIN_DECAY * self._compute_step(lagged_information)
            lagged_information += _INFORMATION_GAIN * (
                compute_complete_information(self._context, self._current) - lagged_information
            )
            self._advance_estimates(step)
            self.latest = _average_results(mean, self._current, 1 / number)
            self.scores = mean_scores + (self.scores - mean_scores) / number
            self._report_iteration(number)


def _average_results(mean: EStepResult, new: EStepResult, gain: float) -> EStepResult:
    """The running mean of the estimates, objectives, memberships and moments."""
    flat_values = mean.estimates.flatten_values()
    return EStepResult(
        new.estimates.unpack_values(flat_values + gain * (new.estimates.flatten_values() - flat_values)),
        [
            _average_posteriors(old_posterior, new_posterior, gain)
            for old_posterior, new_posterior in zip(mean.posteriors, new.posteriors, strict=True)
        ],
        mean.objectives + gain * (new.objectives - mean.objectives),
        mean.value + gain * (new.value - mean.value),
    )


def _average_posteriors(
    mean: SubpopulationPosterior, new: SubpopulationPosterior, gain: float
) -> SubpopulationPosterior:
    probabilities = mean.probabilities + gain * (new.probabilities - mean.probabilities)
    gains = np.minimum(gain * new.probabilities / np.maximum(probabilities, 1e-300), 1)
    return replace(
        new,
        probabilities=probabilities,
        objectives=mean.objectives + gains * (new.objectives - mean.objectives),
        moments=combine_moments(mean.moments, new.moments, gains),
    )
