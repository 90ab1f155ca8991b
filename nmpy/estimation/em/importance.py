"""The expectation step of IMP, IMPMAP and DIRECT."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.math.sobol import compute_sobol_points
from nmpy.engine.tasks.sampling.jobs import EtaMoments, ImportanceJob, SampleCounts
from nmpy.estimation.em.context import EStepContext
from nmpy.estimation.em.expectation import (
    EStepResult,
    SubpopulationPosterior,
    build_result,
    combine_moments,
    compute_memberships,
    make_equal_weights,
    shift_proposals,
)
from nmpy.estimation.em.scoring import build_posterior
from nmpy.estimation.em.sensitivities import ParameterSensitivities
from nmpy.estimation.em.settings import EmSettings
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.model.methods import Method
from nmpy.results.parameters import Estimates

_WIDE_FRACTION = 0.1  # of the samples; covers posterior tails that are heavier than the proposal's
# Samples from OMEGA bound the weights where the posterior is curved or has several modes (Hesterberg, 1995).
# They are omitted for a subject whose proposal has less than _MIN_VOLUME_RATIO of OMEGA's volume.
_POPULATION_FRACTION, _MIN_VOLUME_RATIO = 0.15, 0.01
_AUTO_EFFICIENCY = 0.8  # the efficiency that IACCEPT=0 selects
_DEGENERACY_THRESHOLD = 0.1  # fraction of the target efficiency below which the mode is searched again
_SAMPLES_PER_ETA = 10  # weight of the previous proposal, in effective samples per ETA
_LARGE_OBJECTIVE_CHANGE = 0.5  # per subject; a larger change makes the previous moments obsolete
_STANDARD_ERROR_MULTIPLE = 3  # a smaller change of the objective is Monte Carlo noise
_TOLERANCE_UPDATE_INTERVAL = 10  # iterations, unless the objective change is large
_SCORED_FRACTION = 0.05  # of the samples
_MIN_SCORED_SAMPLES = 30
_MIN_COVARIANCE_SAMPLES = 1000
_COVARIANCE_POINTS = 400
_MAX_ARRAY_ELEMENTS = 20_000_000  # in all subjects' points and data derivatives


class ImportanceEStep:
    """Implements `EStep` by importance sampling, with adaptive proposals and sample counts."""

    def __init__(self, context: EStepContext, settings: EmSettings, generator: np.random.Generator) -> None:
        self._context, self._settings, self._generator = context, settings, generator
        shape = (len(context.subpopulation_indices), context.model.dataset.subject_count)
        self._sample_counts = np.full(shape, settings.isample, dtype=np.int32)
        self._is_degenerate = np.zeros(shape, dtype=bool)
        self._sample_deviations = np.zeros(shape)  # the SD of a subject's objective from one sample
        self._efficiency = settings.iaccept or _AUTO_EFFICIENCY
        self._iteration = 0
        self._has_large_change = False

    def compute_expectation(self, estimates: Estimates, previous: EStepResult | None) -> EStepResult:
        expectation = self._run_sampling(
            estimates, previous, self._sample_counts, self._count_scored_samples()
        )
        change = abs(previous.value - expectation.value) if previous else math.inf
        threshold = _LARGE_OBJECTIVE_CHANGE * len(expectation.objectives)
        self._has_large_change = not self._settings.eonly and change > threshold
        self._sample_counts = self._choose_sample_counts(change)
        self._iteration += 1
        return expectation

    def prepare_covariance_points(self, previous: EStepResult) -> EStepResult:
        """Return a result with enough points for the covariance step; resample if ISAMPLE is too small."""
        if self._settings.isample < _MIN_COVARIANCE_SAMPLES:
            sample_counts = np.maximum(self._sample_counts, _MIN_COVARIANCE_SAMPLES)
            return self._run_sampling(
                previous.estimates,
                previous,
                sample_counts,
                max(_COVARIANCE_POINTS, self._count_scored_samples()),
            )
        posteriors = []
        for subpopulation_index, posterior in enumerate(previous.posteriors):
            points = posterior.points if posterior.covariance_points is None else posterior.covariance_points
            weights = make_equal_weights(posterior.probabilities, points)
            posteriors.append(
                build_posterior(
                    self._context.samplers[subpopulation_index],
                    posterior.sensitivities,
                    posterior.objectives,
                    posterior.moments,
                    posterior.proposals,
                    points,
                    weights,
                )
            )
        return replace(previous, posteriors=posteriors)

    def _count_scored_samples(self) -> int:
        """Return the samples per subject at which THETAs are differenced, at least those GRDQ requires."""
        settings = self._settings
        default_count = max(
            _MIN_SCORED_SAMPLES, 0 if settings.eonly else round(_SCORED_FRACTION * settings.isample)
        )
        if settings.grdq is None:
            return default_count
        requested = settings.grdq if settings.grdq >= 1 else (abs(settings.grdq) or 1) * settings.isample
        if settings.grdq < 0:
            requested /= max(self._context.model.observed_subjects.sum(), 1)
        return max(default_count, min(math.ceil(requested), int(self._sample_counts.max())))

    def _run_sampling(
        self,
        estimates: Estimates,
        previous: EStepResult | None,
        sample_counts: SampleCounts,
        scored_count: int,
    ) -> EStepResult:
        """`sample_counts` is (subpopulations, subjects). Up to `scored_count` of each are differenced."""
        context = self._context
        point_count = max(
            scored_count, _COVARIANCE_POINTS if self._settings.isample >= _MIN_COVARIANCE_SAMPLES else 0
        )
        proposals = self._choose_proposals(estimates, previous)
        reference_etas = (
            [
                posterior.moments.means + posterior.sensitivities.compute_eta_shift(estimates)
                for posterior in previous.posteriors
            ]
            if previous
            else []
        )
        if self._settings.method is not Method.DIRECT or not previous:
            reference_etas = [proposal.means for proposal in proposals]
        sensitivities = [
            context.sensitivity_calculator.compute_sensitivities(
                subpopulation_index, estimates, reference=reference_etas[subpopulation_index]
            )
            for subpopulation_index in context.subpopulation_indices
        ]
        jobs = [
            self._sample_subpopulation(
                index, sensitivities[index], proposals[index], sample_counts[index], point_count
            )
            for index in context.subpopulation_indices
        ]
        objectives, probabilities = compute_memberships(sensitivities, [job.objectives for job in jobs])
        posteriors = [
            self._build_posterior(
                index,
                sensitivities[index],
                proposals[index],
                jobs[index],
                probabilities[:, index],
                scored_count,
            )
            for index in context.subpopulation_indices
        ]
        error = self._update_diagnostics(jobs, probabilities.T)
        return replace(build_result(context.prior, estimates, posteriors, objectives), error=error)

    def _build_posterior(
        self,
        subpopulation_index: int,
        sensitivities: ParameterSensitivities,
        proposals: EtaMoments,
        job: ImportanceJob,
        probabilities: Array,
        scored_count: int,
    ) -> SubpopulationPosterior:
        total_weights = job.effective_counts + _SAMPLES_PER_ETA * sensitivities.active_etas.sum(axis=1) + 1
        adapted = combine_moments(proposals, job.moments, job.effective_counts / total_weights)
        stride = max(1, job.points.shape[1] // scored_count)
        points = job.points[:, self._generator.integers(stride) :: stride]
        weights = make_equal_weights(probabilities, points)
        posterior = build_posterior(
            self._context.samplers[subpopulation_index],
            sensitivities,
            job.objectives,
            job.moments,
            adapted,
            points,
            weights,
        )
        return replace(posterior, covariance_points=job.points)

    def _choose_proposals(self, estimates: Estimates, previous: EStepResult | None) -> list[EtaMoments]:
        settings, context = self._settings, self._context
        if settings.method is Method.DIRECT:
            return [EtaMoments.create_from_omega(estimates.omega, self._sample_counts.shape[1])] * len(
                context.subpopulation_indices
            )
        shifted = shift_proposals(previous, estimates)
        is_due = self._iteration < settings.mapiter or (
            settings.mapinter > 0 and self._iteration % settings.mapinter == 0
        )
        if not previous:
            return context.mode_finder.compute_laplace_proposals(estimates, shifted)
        updates_all = settings.method is Method.IMPMAP or is_due or self._has_large_change
        if updates_all or self._is_degenerate.any():
            with suppress(ModelEvaluationError):  # sampling does not require a mode
                laplace = context.mode_finder.compute_laplace_proposals(estimates, shifted)
                return (
                    laplace
                    if updates_all
                    else list(map(combine_moments, shifted, laplace, 0.5 * self._is_degenerate))
                )
        return shifted

    def _sample_subpopulation(
        self,
        subpopulation_index: int,
        sensitivities: ParameterSensitivities,
        proposals: EtaMoments,
        sample_counts: SampleCounts,
        point_count: int,
    ) -> ImportanceJob:
        settings, context = self._settings, self._context
        subject_count, perturbation_count, eta_count = sensitivities.directions.shape
        is_direct = settings.method is Method.DIRECT
        fractions = None if is_direct else self._choose_population_fractions(sensitivities, proposals)
        if fractions is not None and not settings.df:
            inflation = _compute_variance_inflation(
                np.minimum(self._efficiency / (1 - fractions), 1), sensitivities.active_etas.sum(axis=1)
            )
            proposals = replace(proposals, covariances=inflation[:, None, None] * proposals.covariances)
        point_count = max(
            1, min(point_count, _MAX_ARRAY_ELEMENTS // (subject_count * (perturbation_count + eta_count)))
        )
        key, parameter_set = int(self._generator.integers(2**63)), sensitivities.parameter_set
        if (
            self._has_large_change
            or self._iteration == 0
            or self._iteration % _TOLERANCE_UPDATE_INTERVAL == 1
        ):
            context.samplers[subpopulation_index].update_tolerances(
                parameter_set,
                proposals,
                key,
                self._compute_standard_error(self._sample_counts),
            )
        job = replace(
            ImportanceJob.create_empty(
                key, proposals, sample_counts, parameter_set.estimates.omega, point_count
            ),
            degrees_of_freedom=0 if is_direct else settings.df,
            wide_fraction=0 if is_direct else _WIDE_FRACTION,
            population_fractions=fractions,
            sobol_points=compute_sobol_points(int(sample_counts.max()), eta_count + eta_count % 2)
            if "S" in settings.ranmethod
            else None,
        )
        return context.samplers[subpopulation_index].run_importance_sampling(
            parameter_set, job, context.samplers[subpopulation_index].tolerances
        )

    def _choose_population_fractions(
        self, sensitivities: ParameterSensitivities, proposals: EtaMoments
    ) -> Array:
        """Return the fraction of each subject's samples that is drawn from N(0, OMEGA)."""
        is_active = sensitivities.active_etas[:, :, None] & sensitivities.active_etas[:, None, :]
        covariances = np.where(is_active, proposals.covariances, np.eye(sensitivities.active_etas.shape[1]))
        log_ratios = 0.5 * (
            np.linalg.slogdet(covariances)[1]
            - sensitivities.active_etas @ sensitivities.parameter_set.log_variances
        )
        is_useful = (log_ratios >= math.log(_MIN_VOLUME_RATIO)) | bool(
            self._context.sensitivity_calculator.threshold_etas
        )
        return np.where(is_useful, _POPULATION_FRACTION, 0.0)

    def _update_diagnostics(self, jobs: list[ImportanceJob], probabilities: Array) -> float:
        """Update the degeneracy flags and SDs; return the objective's standard error (delta method)."""
        sample_counts = np.array([job.sample_counts for job in jobs])
        efficiencies = np.array([job.effective_counts for job in jobs]) / sample_counts
        self._is_degenerate = (efficiencies < _DEGENERACY_THRESHOLD * self._efficiency) & (
            probabilities > 0.01
        )
        self._sample_deviations = 2 * probabilities * np.sqrt(np.maximum(1 / efficiencies - 1, 0))
        return self._compute_standard_error(sample_counts)

    def _compute_standard_error(self, sample_counts: SampleCounts) -> float:
        return math.sqrt((self._sample_deviations**2 / sample_counts).sum())

    def _choose_sample_counts(self, change: float) -> SampleCounts:
        """Return the minimum counts that meet STDOBJ, once the objective's `change` is within its noise."""
        settings = self._settings
        min_counts = np.full_like(self._sample_counts, settings.isample)
        if (
            not settings.stdobj
            or settings.isampend <= settings.isample
            or change > _STANDARD_ERROR_MULTIPLE * self._compute_standard_error(min_counts)
        ):
            return min_counts
        # Neyman's allocation.
        required_counts = self._sample_deviations * self._sample_deviations.sum() / settings.stdobj**2
        return np.ascontiguousarray(
            np.clip(required_counts, settings.isample, settings.isampend), dtype=np.int32
        )


def _compute_variance_inflation(efficiency: Array, eta_counts: NDArray[np.intp]) -> Array:
    """The factor c on a normal posterior's variances that gives the sampling `efficiency`.

    It solves ((2c − 1) / c²)^(n/2) = efficiency.
    """
    efficiency_per_eta = efficiency ** (2 / np.maximum(eta_counts, 1))
    return np.asarray((1 + np.sqrt(1 - efficiency_per_eta)) / efficiency_per_eta)
