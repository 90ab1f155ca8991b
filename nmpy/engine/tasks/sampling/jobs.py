"""Inputs and output arrays of the sampling tasks. Arrays are indexed by subject first, and span all ETAs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array

SampleCounts = NDArray[np.int32]


@dataclass(frozen=True)
class EtaMoments:
    """`means`, (subjects, ETAs), and `covariances`, (subjects, ETAs, ETAs), of normal distributions."""

    means: Array
    covariances: Array

    @classmethod
    def create_from_omega(cls, omega: Array, subject_count: int) -> Self:
        """Return N(0, `omega`) for every subject."""
        return cls(np.zeros((subject_count, len(omega))), np.tile(omega, (subject_count, 1, 1)))


@dataclass(frozen=True)
class ImportanceJob:
    """ImportanceTask fills `objectives`, `effective_counts`, `moments` and `points`."""

    key: int  # of the random streams
    proposals: EtaMoments
    sample_counts: SampleCounts  # (subjects,)

    objectives: Array
    effective_counts: Array
    moments: EtaMoments
    points: Array  # (subjects, points, ETAs): equally weighted draws from the weighted samples

    degrees_of_freedom: int = 0  # of a t proposal; 0 for a normal proposal
    wide_fraction: float = 0  # fraction of a normal proposal's samples drawn from its wide component
    population_fractions: Array | None = None  # (subjects,): fraction of samples drawn from N(0, OMEGA)
    sobol_points: NDArray[np.uint64] | None = None  # (samples, ETAs rounded up to an even number)
    batch_tolerance: float | None = None  # relative tolerance of the batch ODE solver; None disables it

    @classmethod
    def create_empty(
        cls, key: int, proposals: EtaMoments, sample_counts: SampleCounts, omega: Array, point_count: int
    ) -> Self:
        """Allocate the outputs. A subject's inactive ETAs keep the population's moments."""
        subject_count = len(sample_counts)
        moments = EtaMoments.create_from_omega(omega, subject_count)
        points = np.zeros((subject_count, point_count, len(omega)))
        return cls(
            key,
            proposals,
            sample_counts,
            np.zeros(subject_count),
            sample_counts.astype(float),
            moments,
            points,
        )


@dataclass(frozen=True)
class MetropolisJob:
    """MetropolisTask updates `points` and `scales`, and fills `joint_deviances` and `deviance_ratios`."""

    key: int
    proposals: EtaMoments
    move_counts: tuple[int, int, int, int]  # attempts of each MoveType of metropolis.pyx
    target_acceptance: float  # acceptance rate of the random walks; 0 disables adaptation
    is_member: NDArray[np.int32]  # (subjects, chains): the chain is currently in this subpopulation

    points: Array  # (subjects, chains, ETAs)
    scales: Array  # (subjects, 2): step scales of the two random walks
    joint_deviances: Array  # (subjects, chains): -2 log of the joint density
    deviance_ratios: Array  # (subjects, chains): -2 log of the joint density over the proposal density


@dataclass(frozen=True)
class DirectionJob:
    """DirectionTask updates `directions`."""

    reference_etas: Array | None  # (subjects, ETAs); if None, only directions of MU THETAs are updated

    directions: Array  # (subjects, perturbations, ETAs): decrease of the ETAs per unit of the parameter


@dataclass(frozen=True)
class ScoreJob:
    """ScoreTask adds to `information` and fills `data_derivatives`; both must start at zero."""

    directions: Array
    points: Array  # (subjects, points, ETAs)
    weights: Array  # (subjects, points)
    batch_tolerance: float | None

    data_derivatives: Array  # (subjects, points, perturbations): of the data's -2 log likelihood
    information: Array  # (subjects, perturbations, perturbations): half its expected Hessian, weighted sum
