"""The individual results of an estimation step, and their statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, Position
from nmpy.data.dataset import Dataset
from nmpy.engine.core.model_data import ObservationType
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.estimation.interface import IndividualPosterior
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.predictor import Predictor
from nmpy.model.parameters import VarianceBlock
from nmpy.model.steps import Estimation
from nmpy.optimization.conditioning import compute_variance_inflation
from nmpy.postprocessing.shrinkage import compute_shrinkage
from nmpy.results.estimation import (
    EstimationResult,
    IndividualEstimates,
    ShrinkageStatistics,
    SubpopulationResult,
)

# Variance inflation factors, 1 / (1 − R²).
_SINGULAR_INFLATION = 1e3  # of any ETA, for its block to be reported
_COLLINEAR_INFLATION = 1e2  # of each ETA that the report names


def add_individual_results(
    model: EngineModel, step: Estimation, result: EstimationResult, posterior: IndividualPosterior
) -> EstimationResult:
    """Return `result` with the individual estimates, shrinkage and notices of `posterior`.

    Raise ModelEvaluationError if the model fails at the individual estimates.
    """
    dataset, estimates = model.dataset, result.estimates
    first_records = dataset.starts[:-1]
    ids = (
        dataset.get_column("ID")[first_records]
        if "ID" in dataset.labels
        else np.arange(1.0, len(first_records) + 1)
    )
    subpopulations = [
        IndividualEstimates(ids, etas, covariances, objectives, mu_values=posterior.mu_values)
        for etas, covariances, objectives in zip(
            posterior.etas, posterior.covariances, posterior.conditional_objectives, strict=True
        )
    ]
    most_probable = (posterior.probabilities.argmax(axis=1), np.arange(len(ids)))
    individuals = IndividualEstimates(
        ids,
        posterior.etas[most_probable],
        posterior.covariances[most_probable],
        posterior.objectives,
        mu_values=posterior.mu_values,
        modes=None if posterior.modes is None else posterior.modes[most_probable],
    )
    is_mixture = model.problem.subpopulation_count > 0
    predictor = Predictor(model, estimates, most_probable[0] + is_mixture)
    predictions = predictor.predict_records(individuals.etas)
    statistics: tuple[ShrinkageStatistics, ...] = ()
    if step.has_individual_etas and len(estimates.omega):
        has_derivative = ((predictions.g != 0) | predictions.d.any(axis=1)) & dataset.observed[:, None]
        is_active = np.logical_or.reduceat(has_derivative, first_records)
        if not step.interaction:
            population_prediction = predictor.predict_records(model.make_zero_etas())
            predictions = replace(
                predictions,
                h=population_prediction.h,
                residual_covariances=population_prediction.residual_covariances,
            )
        statistics = tuple(
            compute_shrinkage(
                subpopulation,
                estimates,
                is_active,
                model.observed_subjects & (most_probable[0] == number),
                None,
                predictions,
                dataset,
                step,
            )
            for number, subpopulation in enumerate(subpopulations)
        )
    is_prediction = predictions.observation_types == ObservationType.PREDICTION
    return replace(
        result,
        individuals=individuals,
        subpopulations=tuple(map(SubpopulationResult, subpopulations, posterior.probabilities.T))
        if is_mixture
        else (),
        shrinkage=statistics,
        notices=(
            *_check_zero_likelihoods(dataset, predictions),
            *_check_collinear_etas(model.problem.omegas, estimates.omega),
            *result.notices,
        ),
        normal_observation_count=int((dataset.observed & is_prediction).sum()),
    )


def _check_collinear_etas(blocks: Sequence[VarianceBlock], omega: Array) -> Iterator[Diagnostic]:
    """Yield a notice for each estimated block of `omega` that is nearly singular."""
    for block in blocks:
        if block.fixed or block.same or block.size == 1:
            continue
        span = slice(block.start, block.start + block.size)
        inflation = compute_variance_inflation(omega[span, span])
        if inflation.max() < _SINGULAR_INFLATION:
            continue
        threshold = min(_COLLINEAR_INFLATION, np.sort(inflation)[-2])  # collinearity takes at least two ETAs
        *others, last = (
            f"ETA({block.start + index + 1})" for index in np.flatnonzero(inflation >= threshold)
        )
        message = f"this OMEGA block is nearly singular: {', '.join(others)} and {last} are collinear"
        hint = "Write one of these ETAs as a linear combination of the others, or estimate fewer covariances."
        yield Diagnostic(message, block.position, hint)


def _check_zero_likelihoods(dataset: Dataset, predictions: RecordPredictions) -> tuple[Diagnostic, ...]:
    is_likelihood = predictions.observation_types == ObservationType.LIKELIHOOD
    lines = dataset.lines[dataset.observed & is_likelihood & (predictions.f == 0)]
    if not len(lines):
        return ()
    message = f"the likelihood Y is 0 here and on {len(lines) - 1} other records"
    hint = "As in NONMEM, each adds 10000 to the objective function and does not affect the estimates."
    return (Diagnostic(message, Position(dataset.file, int(lines[0])), hint),)
