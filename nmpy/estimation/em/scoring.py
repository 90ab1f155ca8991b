"""The derivatives of the data's likelihood with respect to the parameters, at sampled ETAs."""

import numpy as np

from nmpy.common.arrays import Array
from nmpy.engine.tasks.sampling.jobs import EtaMoments, ScoreJob
from nmpy.engine.tasks.sampling.scoring import ScoreTask
from nmpy.estimation.em.expectation import SubpopulationPosterior
from nmpy.estimation.em.sampler import SubpopulationSampler
from nmpy.estimation.em.sensitivities import ParameterSensitivities

_NEGLIGIBLE_PROBABILITY = 1e-6  # subjects with a lower membership probability are not evaluated


def compute_data_derivatives(
    sampler: SubpopulationSampler, sensitivities: ParameterSensitivities, points: Array, weights: Array
) -> tuple[Array, Array]:
    """Return `ScoreJob.data_derivatives` at `points`, and the data's information summed by `weights`."""
    count = len(sensitivities.parameter_set.parameter_indices)
    job = ScoreJob(
        sensitivities.directions,
        np.ascontiguousarray(points),
        np.where(weights.sum(axis=1, keepdims=True) > _NEGLIGIBLE_PROBABILITY, weights, 0),
        sampler.tolerances.batch,
        data_derivatives=np.zeros((*weights.shape, count)),
        information=np.zeros((len(points), count, count)),
    )
    sampler.run_job(ScoreTask, sensitivities.parameter_set, job)
    return job.data_derivatives, job.information.sum(axis=0)


def build_posterior(
    sampler: SubpopulationSampler,
    sensitivities: ParameterSensitivities,
    objectives: Array,
    moments: EtaMoments,
    proposals: EtaMoments,
    points: Array,
    weights: Array,
) -> SubpopulationPosterior:
    """`weights` is (subjects, points); each row sums to the subject's membership probability."""
    data_derivatives, information = compute_data_derivatives(sampler, sensitivities, points, weights)
    probabilities = weights.sum(axis=1)
    means = (weights[:, None] @ data_derivatives)[:, 0] / np.maximum(probabilities, _NEGLIGIBLE_PROBABILITY)[
        :, None
    ]
    return SubpopulationPosterior(
        sensitivities,
        probabilities,
        objectives,
        moments,
        proposals,
        points,
        data_derivatives,
        means,
        information,
    )
