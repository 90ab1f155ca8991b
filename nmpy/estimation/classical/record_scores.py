"""Objectives and scores by observation, for single-subject data whose records share compartments."""

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.core.model_data import ObservationType
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.predictor import Predictor
from nmpy.postprocessing.residual_variance import compute_quadratic_forms
from nmpy.results.parameters import Estimates


def compute_record_objectives(model: EngineModel, estimates: Estimates) -> Array:
    """Return each record's term of the objective, conditional on the previous records."""
    observed = model.dataset.observed
    predictions = Predictor(model, estimates, np.zeros(1, np.intp)).predict_records(model.make_zero_etas())
    is_normal, is_likelihood = (
        observed & (predictions.observation_types == ObservationType.PREDICTION),
        observed & (predictions.observation_types == ObservationType.LIKELIHOOD),
    )
    residuals = (model.dataset.get_column("DV") - predictions.f)[is_normal]
    if predictions.residual_covariances is None:
        deviations = np.sqrt(compute_quadratic_forms(predictions.h[is_normal], estimates.sigma))
        weighted = residuals / deviations
    else:
        root = np.linalg.cholesky(
            predictions.residual_covariances[0][np.ix_(is_normal[observed], is_normal[observed])]
        )
        deviations, weighted = root.diagonal(), np.linalg.solve(root, residuals)
    objectives = np.where(observed, predictions.f, 0.0)
    objectives[is_normal] = 2 * np.log(deviations) + weighted**2
    objectives[is_likelihood] = -2 * np.log(predictions.f[is_likelihood])
    return objectives


def compute_record_scores(model: EngineModel, parameter_set: ParameterSet) -> Array:
    """Return the derivatives of log R + r²/R, shape (observations, flat parameters)."""
    observed, size = model.dataset.observed, model.model_data.eps_count
    terms = []
    for perturbation, values in enumerate(parameter_set.perturbations):
        job = OutputJob.create_for_records(model.model_data, len(observed), derivatives=False)
        model.runner.run_output_job(parameter_set, model.make_zero_etas(), job, perturbation)
        variances = compute_quadratic_forms(
            job.h[observed], values[len(values) - size * size :].reshape(size, size)
        )
        terms.append(np.log(variances) + (model.data[observed, 0] - job.f[observed]) ** 2 / variances)
    scores = np.zeros((len(terms[0]), len(model.space.fixed)))
    scores[:, parameter_set.parameter_indices[1:]] = (
        np.array(terms[1:]) - terms[0]
    ).T / parameter_set.step_sizes[1:]
    return scores
