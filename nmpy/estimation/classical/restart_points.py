"""The conditions for a restart of the minimization, and the estimates that it starts from."""

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.optimization.hessian import shrink_to_diagonal
from nmpy.optimization.objective import ObjectiveEvaluation
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.results.estimation import Iteration, Status, Termination
from nmpy.results.parameters import Estimates

# Of the objective, per free parameter. From the optimum of a similar data set, as in a bootstrap, the
# decrease is about 1.
_MAX_WARM_START_DECREASE = 10.0
_RANDOM_START_COUNT = 3

# In the coordinates of the space, where 1 is a factor of e for a positive parameter.
_FAR_DISTANCE = 2.0
_ZERO_TOLERANCE = 0.01  # for the norm of the subjects' scores, and for the distance to a bound
_RIDGE_STANDARD_ERROR = 1.0
_RANDOM_START_RADIUS = 1.1
_MAX_SADDLE_STEP = 1.0


class RestartPoints:
    """The restart points for a search that began at `first_iteration` and ended at `evaluation`."""

    def __init__(
        self,
        space: ParameterSpace,
        first_iteration: Iteration,
        evaluation: ObjectiveEvaluation,
        termination: Termination,
    ) -> None:
        self._space, self._termination = space, termination
        self._initial_x = space.compute_coordinates(first_iteration.estimates)
        self._final_x = final_x = space.compute_coordinates(evaluation.estimates)
        self._decrease = first_iteration.objective - evaluation.value
        self._scores = evaluation.scores @ space.compute_jacobian(final_x)
        self._is_far = np.abs(final_x - self._initial_x) > _FAR_DISTANCE
        self._is_at_bound = np.minimum(final_x - space.lower, space.upper - final_x) < _ZERO_TOLERANCE

    def reset_diverged_parameters(self) -> Estimates | None:
        """Return the estimates with diverged parameters reset, or None if no THETA has diverged.

        For example, a rate constant that has grown without bound has a zero gradient.
        """
        is_flat = np.linalg.norm(self._scores, axis=0) < _ZERO_TOLERANCE
        is_far_theta = self._is_far & (self._space.free_indices < len(self._space.initial.theta))
        is_stalled = self._termination.status is Status.STALLED
        if (is_far_theta & (is_flat | (self._is_at_bound & is_stalled))).any():
            return self._reset_parameters(self._is_far & (is_flat | self._is_at_bound))
        return None

    def select_alternative_starts(self) -> list[Estimates]:
        """Return starts for a search that stalled, or went from a poor start to a bound or a ridge.

        While the fit is poor, some parameters move far to compensate for the others, and that selects the
        local optimum. So the first start resets those, and keeps the others' estimates. After a stall, seeded
        random starts follow.
        """
        is_warm_start = self._decrease <= _MAX_WARM_START_DECREASE * self._space.size
        far_reset = [self._reset_parameters(self._is_far)] if self._is_far.any() else []
        if self._termination.status is Status.STALLED:
            return [*far_reset, *self._sample_starts()][: 1 if is_warm_start else None]
        if is_warm_start or not far_reset:
            return []
        if self._termination.near_boundary or self._compute_standard_errors().max() > _RIDGE_STANDARD_ERROR:
            return far_reset
        return []

    def perturb_along_flat_direction(self, reset_index: int) -> Estimates:
        """Return the estimates moved along an eigenvector of the BHHH matrix, to raise the objective by 1.

        A `reset_index` of 0 or 1 takes either sign of the flattest direction, 2 or 3 of the next, and so on.
        Parameters at a bound are excluded, unless all are.
        """
        space, x = self._space, self._final_x
        is_free = ~self._is_at_bound | self._is_at_bound.all()
        scores = self._scores[:, is_free]
        curvatures, directions = np.linalg.eigh(scores.T @ scores / 2)
        index = reset_index // 2 % len(curvatures)
        direction = directions[:, index]
        sign = (-1) ** reset_index * np.sign(direction[np.abs(direction).argmax()])  # LAPACK's is arbitrary
        step = np.zeros(space.size)
        step[is_free] = sign * direction / np.sqrt(max(curvatures[index] / 2, _MAX_SADDLE_STEP**-2))
        return space.compute_estimates(np.clip(x + step, (x + space.lower) / 2, (x + space.upper) / 2))

    def _sample_starts(self) -> list[Estimates]:
        """Return uniform samples around the initial estimates, at most halfway to a bound."""
        space, x = self._space, self._initial_x
        lower = np.maximum(x - _RANDOM_START_RADIUS, (x + space.lower) / 2)
        upper = np.minimum(x + _RANDOM_START_RADIUS, (x + space.upper) / 2)
        samples = np.random.default_rng(0).uniform(lower, upper, (_RANDOM_START_COUNT, space.size))
        return [space.compute_estimates(sample) for sample in samples]

    def _compute_standard_errors(self) -> Array:
        """Return the standard errors of the coordinates, from the S matrix."""
        information = shrink_to_diagonal(self._scores.T @ self._scores / 4)
        return np.asarray(np.sqrt(np.linalg.inv(information).diagonal()))

    def _reset_parameters(self, should_reset: Mask) -> Estimates:
        return self._space.compute_estimates(np.where(should_reset, self._initial_x, self._final_x))
