"""Per-subject results of a fit at one parameter set, with warm-start data for the next fit."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.engine.core.parameter_set import ParameterSet


@dataclass(frozen=True)
class SubjectDependencies:
    """Flags (0 or 1) that describe how each subject's predictions depend on the parameters."""

    active_etas: NDArray[np.int32]  # (subjects, ETAs); set for whole blocks of OMEGA
    freezes_variances: NDArray[np.int32]  # (subjects,): residual variances depend on ETAs, but use η = 0
    mu_thetas: NDArray[np.int32]  # (subjects, THETAs): it only shifts ETAs, equally on every record

    @cached_property
    def max_active_count(self) -> int:
        """The largest number of active ETAs of a subject. Cached, so read it only after detection."""
        return int(self.active_etas.sum(axis=1).max())


@dataclass(frozen=True)
class WarmStart:
    """Derivatives at each subject's mode, from which the next fit predicts the mode.

    Rows are sized for `max_active_count` ETAs. A subject uses the leading elements of its row, as a vector
    or row-major matrix over its own active ETAs.
    """

    is_valid: NDArray[np.int32]
    gradients: Array  # half the ETA gradient of the data's -2 log likelihood
    hessians: Array  # the ETA Jacobian of `gradients`
    hessian_corrections: Array  # `hessians` minus the information
    gradient_derivatives: Array  # of `gradients`, for each perturbation

    @classmethod
    def create_empty(cls, dependencies: SubjectDependencies, perturbation_count: int) -> "WarmStart":
        """Allocate the arrays, with no subject valid."""
        subject_count, size = len(dependencies.active_etas), dependencies.max_active_count
        return cls(
            is_valid=np.zeros(subject_count, np.int32),
            gradients=np.zeros((subject_count, size)),
            hessians=np.zeros((subject_count, size * size)),
            hessian_corrections=np.zeros((subject_count, size * size)),
            gradient_derivatives=np.zeros((subject_count, perturbation_count * size)),
        )


@dataclass(frozen=True)
class SubjectFits:
    """Output arrays of SubjectFitTask, indexed by subject first. An empty array is not computed."""

    parameter_set: ParameterSet
    etas: Array
    objectives: Array
    scores: Array
    covariances: Array
    warm_start: WarmStart | None

    def copy_subjects_from(self, other: "SubjectFits", subjects: NDArray[np.bool_]) -> None:
        """Overwrite the rows in mask `subjects` with those of `other`, a fit at the same parameters."""
        for name in ("etas", "objectives", "scores"):
            getattr(self, name)[subjects] = getattr(other, name)[subjects]
        if self.warm_start is not None:
            for name in (field.name for field in fields(WarmStart)):
                getattr(self.warm_start, name)[subjects] = getattr(other.warm_start, name)[subjects]

    @classmethod
    def create_empty(
        cls, parameter_set: ParameterSet, dependencies: SubjectDependencies, *, with_scores: bool
    ) -> "SubjectFits":
        """Allocate zeroed arrays: `scores` and `warm_start` if `with_scores`, otherwise `covariances`."""
        subject_count, eta_count = dependencies.active_etas.shape
        perturbation_count = len(parameter_set.perturbations)
        estimates = parameter_set.estimates
        parameter_count = len(estimates.theta) + sum(
            n * (n + 1) // 2 for n in (eta_count, len(estimates.sigma))
        )
        return cls(
            parameter_set,
            etas=np.zeros((subject_count, eta_count)),
            objectives=np.zeros(subject_count),
            scores=np.zeros((subject_count, parameter_count if with_scores else 0)),
            covariances=np.zeros((subject_count, *(2 * [0 if with_scores else eta_count]))),
            warm_start=WarmStart.create_empty(dependencies, perturbation_count) if with_scores else None,
        )
