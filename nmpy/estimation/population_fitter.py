"""Fits all subjects under every subpopulation. The classical objectives and the EM mode searches use it."""

from dataclasses import dataclass

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.tasks.subject_fits import SubjectFits
from nmpy.engine.tasks.subject_fitter import Approximation
from nmpy.estimation.subpopulation_fitter import SubpopulationFitter
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.mixture import add_mixing_scores, combine_subpopulations, compute_mixing_probabilities
from nmpy.evaluation.perturbations import ParameterPerturbations
from nmpy.evaluation.prior import compute_prior_penalty, drop_fixed_parameters
from nmpy.model.methods import Method
from nmpy.model.steps import Estimation
from nmpy.results.parameters import Estimates

_MULTISTART_DISTANCE = 1.5  # of the additional start ETAs from zero, in population SDs


@dataclass(frozen=True)
class PopulationFit:
    """`value` and `gradient` include the prior. `scores` and `gradient` are empty unless requested."""

    estimates: Estimates
    fits: list[SubjectFits]  # one per subpopulation
    posterior_probabilities: Array  # shape (subjects, subpopulations)
    subject_objectives: Array  # shape (subjects,)
    value: float
    scores: Array  # shape (subjects, flat parameters)
    gradient: Array  # shape (flat parameters,)


def select_approximation(step: Estimation) -> Approximation:
    """Return the likelihood approximation of `step`."""
    if step.method is Method.FO:
        return Approximation.FIRST_ORDER
    return Approximation.LAPLACE if step.laplace else Approximation.CONDITIONAL


class PopulationFitter:
    """Finds the ETA modes and the objective, by the likelihood approximation of `step`.

    `etas`, (subjects, ETAs), start the first mode search. With `is_sampled`, every ETA that the code reads
    is active, even if its derivative is zero. `perturbations` is the immutable value that determines the
    forward differences of the scores; only `rescale_steps` replaces it.
    """

    def __init__(
        self,
        model: EngineModel,
        step: Estimation,
        estimates: Estimates,
        etas: Array,
        *,
        is_sampled: bool = False,
    ) -> None:
        self._model = model
        self.approximation = select_approximation(step)
        prior = None if step.no_prior else model.problem.prior
        self.prior = prior and drop_fixed_parameters(prior, model.space)
        self.perturbations = ParameterPerturbations(
            model.problem, model.layout, estimates, model.space.estimated
        )
        self.subpopulations = [
            SubpopulationFitter(
                model,
                number,
                self.perturbations,
                self.approximation,
                step.interaction,
                estimates,
                etas,
                is_sampled=is_sampled,
            )
            for number in model.subpopulations
        ]
        self._mceta = step.mceta
        self._generated_pair_count = 0

    @property
    def passes_per_subject(self) -> float:
        return sum(fitter.passes_per_subject for fitter in self.subpopulations)

    def fit_subjects(
        self, estimates: Estimates, *, with_scores: bool, start_etas: Array | None = None
    ) -> PopulationFit:
        """Fit all subjects, also from each row of `start_etas`. Raise ModelEvaluationError on failure."""
        fits = [
            fitter.fit_subjects(estimates, self.perturbations, with_scores=with_scores, start_etas=start_etas)
            for fitter in self.subpopulations
        ]
        objectives, scores = fits[0].objectives, fits[0].scores
        probabilities = np.ones((len(objectives), 1))
        if self._model.problem.subpopulation_count:
            mixing_probabilities = compute_mixing_probabilities(self._model, fits[0].parameter_set)
            mixture = combine_subpopulations(
                mixing_probabilities, np.column_stack([fit.objectives for fit in fits])
            )
            objectives, probabilities = mixture.objectives, mixture.posterior_probabilities
            scores = np.einsum("sk,ksp->sp", probabilities, [fit.scores for fit in fits])
            if with_scores:
                add_mixing_scores(self._model, fits[0].parameter_set, mixing_probabilities, mixture, scores)
        value, gradient = float(objectives.sum()), scores.sum(axis=0)
        if self.prior:
            penalty, prior_gradient = compute_prior_penalty(self.prior, estimates)
            value, gradient = value + penalty, gradient + prior_gradient if with_scores else gradient
        if not np.isfinite(value + gradient.sum()):
            raise ModelEvaluationError(cause="the objective function or its gradient is not a finite number")
        return PopulationFit(estimates, fits, probabilities, objectives, value, scores, gradient)

    def accept_fit(self, population_fit: PopulationFit) -> None:
        """Use `population_fit` as the warm start of later fits, and its scores for `rescale_steps`."""
        for fitter, fits in zip(self.subpopulations, population_fit.fits, strict=True):
            fitter.accept_fits(fits)
        if population_fit.scores.size:
            self.rescale_steps(population_fit.scores)

    def rescale_steps(self, scores: Array) -> None:
        """Replace `perturbations` by a copy scaled to `scores`, (subjects, flat parameters)."""
        self.perturbations = self.perturbations.copy_with_step_scales(scores)

    def update_dependencies(self, estimates: Estimates) -> bool:
        """Detect the dependencies of every subpopulation again. Return True if any changed."""
        changes = [
            fitter.update_dependencies(estimates, self.perturbations) for fitter in self.subpopulations
        ]
        return any(changes)

    def create_mceta_starts(self, estimates: Estimates, pair_count: int) -> Array:
        """Return `generate_start_etas`, extended to MCETA rows with samples from N(0, OMEGA)."""
        start_etas = self.generate_start_etas(estimates, pair_count)
        sample_count = self._mceta - len(start_etas)
        if sample_count <= 0 or not start_etas.size or self._model.problem.has_unconstrained_etas:
            return start_etas
        generator = np.random.default_rng(self._generated_pair_count)
        samples = generator.multivariate_normal(start_etas[0], estimates.omega, sample_count, method="eigh")
        return np.concatenate([start_etas, samples * (estimates.omega.diagonal() > 0)])

    def generate_start_etas(self, estimates: Estimates, pair_count: int) -> Array:
        """Return rows of start ETAs: zero, and `pair_count` opposite pairs that differ between calls."""
        size = len(estimates.omega)
        pair_count *= not self._model.problem.has_unconstrained_etas
        numbers = np.arange(self._generated_pair_count, self._generated_pair_count + pair_count)[:, None] + 1
        self._generated_pair_count += pair_count
        # Multiples of square roots fill the cube evenly.
        corners = np.sign(numbers * np.sqrt(np.arange(size) + 1.5) % 1 - 0.5)
        offsets = _MULTISTART_DISTANCE * corners * np.sqrt(estimates.omega.diagonal())
        return np.concatenate([np.zeros((1, size)), offsets, -offsets])
