"""Trust-region quasi-Newton minimization of the objective over the population parameters.

Each iteration minimizes a quadratic model within the bounds and a trust radius, then backtracks until the
objective decreases. The model's Hessian is the BHHH matrix of the subjects' scores with BFGS updates from the
recent steps. If that fails, a finite-difference Hessian replaces the BHHH matrix.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nmpy.common.arrays import Array
from nmpy.model.steps import Estimation
from nmpy.optimization.hessian import HessianApproximation
from nmpy.optimization.line_search import LineSearchResult, SearchPoint, run_line_search
from nmpy.optimization.objective import Objective, ObjectiveEvaluation
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.optimization.quadratic import limit_step_to_radius, minimize_quadratic_in_box
from nmpy.results.estimation import Iteration, Status, Termination

# In units of the objective.
_DECREASE_TOLERANCE = 1e-4  # predicted decrease at convergence
_STALL_TOLERANCE = 1e-2  # predicted decrease at convergence, once no step lowers the objective
_MIN_PROGRESS = 1e-3  # decrease that counts as progress
_MAX_SECANT_INCREASE = 1.0  # a rejected trial with a smaller increase still gives a secant pair
_SINGULARITY_RATIO = 1e3  # growth of the predicted decrease over short steps that indicates a singularity

# In the coordinates of the space.
_DISCONTINUITY_GRADIENT = 1e5  # a larger gradient may be a finite difference across a discontinuity
_SHORT_STEP_LENGTH = 0.01
_MIN_RADIUS, _INITIAL_RADIUS, _MAX_RADIUS = 0.05, 1.0, 1.5
_MAX_COORDINATE_STEP = 2.0  # step limit of the quadratic model in each coordinate
_FRACTION_TO_BOUNDARY = 0.98  # fraction of the distance to a bound that one step may cover

DEFAULT_MAX_EVALUATIONS = 9999
_MAX_STAGNANT_ITERATIONS = 5  # without a decrease of _DECREASE_TOLERANCE, before a fallback is tried
_MODE_CHECK_ITERATIONS = (30, 100)
_MAX_UNPRODUCTIVE_MODE_CHANGES = 3


def minimize_objective(
    objective: Objective,
    space: ParameterSpace,
    initial_evaluation: ObjectiveEvaluation,
    step: Estimation,
    on_iteration: Callable[[Iteration], None],
) -> tuple[ObjectiveEvaluation, Termination]:
    """Minimize from `initial_evaluation`, which `objective` must have accepted.

    Return the last accepted evaluation and the termination. The evaluation limit and KeyboardInterrupt are
    reported in the termination's status, not raised.
    """
    minimizer = _Minimizer(objective, space, initial_evaluation, step, on_iteration)
    try:
        status = minimizer.run_iterations()
    except _EvaluationLimitError:
        status = Status.OUT_OF_EVALUATIONS
    except _SingularityError:
        status = Status.STALLED
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    return minimizer.point.evaluation, minimizer.make_termination(status)


class _EvaluationLimitError(Exception):
    pass


class _SingularityError(Exception):
    """A subject's Hessian is becoming singular, so the Laplace objective is unbounded below."""


@dataclass(frozen=True)
class _QuadraticSolution:
    """The minimum of the quadratic model at a point."""

    hessian: Array
    step: Array
    decrease: float


class _Minimizer:
    def __init__(
        self,
        objective: Objective,
        space: ParameterSpace,
        initial_evaluation: ObjectiveEvaluation,
        options: Estimation,
        on_iteration: Callable[[Iteration], None],
    ) -> None:
        self._objective, self._space, self._options = objective, space, options
        self._on_iteration = on_iteration
        self.point = self._make_point(
            initial_evaluation, space.compute_coordinates(initial_evaluation.estimates)
        )
        self._evaluation_count, self._iteration = 1, 0
        self._hessian = HessianApproximation(self.point.scores, initial_evaluation.value)
        self._radius = _INITIAL_RADIUS
        self._solution: _QuadraticSolution | None = None
        self._fallbacks: list[Callable[[], None]] = []
        self._stall_value = math.inf
        self._min_predicted_decrease = math.inf  # since the last step longer than _SHORT_STEP_LENGTH
        self._stagnant_count, self._stagnant_value = 0, initial_evaluation.value
        self._unproductive_mode_changes = 0
        initial = space.compute_coordinates(space.initial)
        self._negligible_gap = 1e-6 * np.minimum(initial - space.lower, space.upper - initial).clip(0, 1)
        self._step_bounds = self._compute_step_bounds()

    def run_iterations(self) -> Status:
        self._report_iteration()
        if not self._space.size:
            return Status.CONVERGED
        self._skip_discontinuities()
        if self._hessian.has_few_subjects:
            self._compute_difference_hessian()
        while True:
            previous_iteration = self._iteration
            status = self._run_iteration()
            if status and not self._try_other_modes():
                return status
            if any(previous_iteration < iteration <= self._iteration for iteration in _MODE_CHECK_ITERATIONS):
                self._try_other_modes()

    def make_termination(self, status: Status) -> Termination:
        near_boundary = self._space.find_near_boundary(self.point.evaluation.estimates, self._options)
        if self._solution is None:
            return Termination(status, self._evaluation_count, near_boundary=near_boundary)
        digits = self._compute_significant_digits(self._solution)
        unconverged: tuple[str, ...] = ()
        if status is not Status.CONVERGED:
            names = self._space.free_names
            unconverged_count = max(1, int((digits < self._options.significant_digits).sum()))
            unconverged = tuple(names[index] for index in np.argsort(digits)[:unconverged_count])
        return Termination(status, self._evaluation_count, float(digits.min()), near_boundary, unconverged)

    def _skip_discontinuities(self) -> None:
        """Step away from a discontinuity at the start, as where an initial lag equals a sampling time."""
        start = self.point
        is_steep = np.abs(start.gradient) > _DISCONTINUITY_GRADIENT + 1e3 * abs(start.value)
        if is_steep.any():
            step = np.clip(-_MIN_RADIUS * np.sign(start.gradient) * is_steep, *self._step_bounds)
            if (end := self._evaluate_point(start.x + step)) and end.value < start.value:
                self._objective.accept_evaluation()
                self._hessian = HessianApproximation(end.scores, end.value)
                self._accept_point(end)

    def _run_iteration(self) -> Status | None:
        solution = self._solution = self._solve_quadratic_model(self._hessian.compute_hessian())
        self._min_predicted_decrease = min(self._min_predicted_decrease, max(solution.decrease, 1.0))
        if self._options.laplace and solution.decrease > _SINGULARITY_RATIO * self._min_predicted_decrease:
            raise _SingularityError
        if (
            solution.decrease < _DECREASE_TOLERANCE
            and self._compute_significant_digits(solution).min() >= self._options.significant_digits
        ):
            if (
                self._solve_quadratic_model(self._hessian.compute_secant_free_hessian(_MIN_PROGRESS)).decrease
                < _DECREASE_TOLERANCE
            ):
                return Status.CONVERGED
            if solution.decrease < _DECREASE_TOLERANCE**2:
                return self._try_fallback(solution)
        if self._stagnant_count < _MAX_STAGNANT_ITERATIONS and self._try_descent_step(solution):
            return None
        return self._try_fallback(solution)

    def _try_fallback(self, solution: _QuadraticSolution) -> Status | None:
        """Apply the next fallback, or return the final status. Fallbacks are reused only after progress."""
        if self.point.value < self._stall_value - _MIN_PROGRESS:
            has_few_subjects = self._hessian.has_few_subjects
            self._fallbacks = (
                [self._compute_difference_hessian]
                if has_few_subjects
                else [self._take_bhhh_step, self._compute_difference_hessian]
            )
        if not self._fallbacks:
            return Status.CONVERGED if solution.decrease < _STALL_TOLERANCE else Status.STALLED
        self._stall_value, self._stagnant_count, self._radius = self.point.value, 0, _INITIAL_RADIUS
        self._fallbacks.pop(0)()
        return None

    def _take_bhhh_step(self) -> None:
        self._hessian.reset_base()
        self._try_descent_step(self._solve_quadratic_model(self._hessian.base))
        self._stagnant_count = (
            _MAX_STAGNANT_ITERATIONS if self.point.value > self._stall_value - _DECREASE_TOLERANCE else 0
        )

    def _compute_difference_hessian(self) -> None:
        """Reset the base Hessian to forward differences of the gradient, away from the nearer bound."""
        start, (min_steps, max_steps) = self.point, self._step_bounds
        hessian = self._hessian.base.copy()
        lengths = (0.01 / np.sqrt(hessian.diagonal())).clip(1e-7, 1e-4)
        for index, length in enumerate(np.where(max_steps >= -min_steps, lengths, -lengths)):
            x = start.x.copy()
            x[index] += length
            if perturbed := self._evaluate_point(x):
                hessian[index] = (perturbed.gradient - start.gradient) / length
        self._hessian.reset_base(hessian)

    def _solve_quadratic_model(self, hessian: Array) -> _QuadraticSolution:
        return _QuadraticSolution(
            hessian, *minimize_quadratic_in_box(hessian, self.point.gradient, *self._step_bounds)
        )

    def _try_descent_step(self, solution: _QuadraticSolution) -> bool:
        start = self.point
        step = limit_step_to_radius(
            solution.hessian, start.gradient, *self._step_bounds, solution.step, self._radius
        )
        descent = run_line_search(start, step, self._evaluate_point)
        if descent is None:
            return False
        self._objective.accept_evaluation()
        self._accept_point(descent.accepted_point)
        self._update_hessian_and_radius(start, descent, solution.hessian)
        return True

    def _update_hessian_and_radius(
        self, start: SearchPoint, descent: LineSearchResult, hessian: Array
    ) -> None:
        """Update the Hessian approximation and the trust radius from an accepted step."""
        end, rejected = descent.accepted_point, descent.rejected_point
        step, gradient_change, decrease = (
            end.x - start.x,
            end.gradient - start.gradient,
            start.value - end.value,
        )
        self._hessian.check_secants(step, gradient_change, hessian, decrease)
        if rejected and rejected.value - start.value < _MAX_SECANT_INCREASE:
            # A gradient discontinuity is visible only from a point past it.
            self._hessian.secants.add_pair(rejected.x - start.x, rejected.gradient - start.gradient, hessian)
        self._hessian.secants.add_pair(step, gradient_change, hessian)
        length, predicted = math.sqrt(step @ step), -step @ (start.gradient + 0.5 * (hessian @ step))
        if length > _SHORT_STEP_LENGTH:
            self._min_predicted_decrease = math.inf
        if descent.is_shortened:
            self._radius = 1.5 * length
        elif decrease > 0.5 * predicted:
            self._radius = max(2 * length, self._radius)
        elif decrease < 0.2 * predicted:
            self._radius = 0.6 * length
        self._radius = min(max(self._radius, _MIN_RADIUS), _MAX_RADIUS)

    def _accept_point(self, point: SearchPoint) -> None:
        self.point = point
        self._iteration += 1
        self._stagnant_count += 1
        if point.value < self._stagnant_value - _DECREASE_TOLERANCE:
            self._stagnant_count, self._stagnant_value = 0, point.value
        self._report_iteration()
        self._hessian.update_base(point.scores, point.value)
        self._step_bounds = self._compute_step_bounds()

    def _compute_step_bounds(self) -> tuple[Array, Array]:
        """Return the minimum and maximum step in each coordinate."""
        point, space = self.point, self._space
        gaps = np.minimum([point.x - space.lower, space.upper - point.x], _MAX_COORDINATE_STEP)
        # Steps closer to a bound would not lower the objective, and would worsen the conditioning.
        gaps[(gaps < self._negligible_gap) & (gaps * np.abs(point.gradient) < 0.01 * _DECREASE_TOLERANCE)] = 0
        return -_FRACTION_TO_BOUNDARY * gaps[0], _FRACTION_TO_BOUNDARY * gaps[1]

    def _try_other_modes(self) -> bool:
        """Search for other ETA modes. Return True if any changed, so that minimization must continue."""
        if self._unproductive_mode_changes == _MAX_UNPRODUCTIVE_MODE_CHANGES:
            return False
        changed = self._objective.find_better_modes()
        if changed is None:
            return False
        self._unproductive_mode_changes += changed.value > self.point.value - _MIN_PROGRESS
        self._evaluation_count += 1
        self._stall_value = self._stagnant_value = self._min_predicted_decrease = math.inf
        self._accept_point(self._make_point(changed, self.point.x))
        return True

    def _compute_significant_digits(self, solution: _QuadraticSolution) -> Array:
        """Return the digits of each parameter (or its standard error, if larger) that `solution` keeps."""
        jacobian = self.point.jacobian[self._space.free_indices]
        variances = 2 * (jacobian * np.linalg.solve(solution.hessian, jacobian.T).T).sum(axis=1)
        values = self._space.compute_flat_values(self.point.x)[self._space.free_indices]
        changes = np.abs(jacobian @ solution.step) / np.sqrt(np.maximum(values**2, variances))
        return np.asarray(-np.log10(changes.clip(1e-15, 1)))

    def _evaluate_point(self, x: Array) -> SearchPoint | None:
        if self._evaluation_count >= (self._options.max_evaluations or DEFAULT_MAX_EVALUATIONS):
            raise _EvaluationLimitError
        self._evaluation_count += 1
        evaluation = self._objective.evaluate_objective(self._space.compute_estimates(x))
        if evaluation is None:
            return None
        point = self._make_point(evaluation, x)
        return point if math.isfinite(point.value + point.gradient @ point.gradient) else None

    def _make_point(self, evaluation: ObjectiveEvaluation, x: Array) -> SearchPoint:
        jacobian = self._space.compute_jacobian(x)
        return SearchPoint(evaluation, x, jacobian, evaluation.gradient @ jacobian)

    def _report_iteration(self) -> None:
        point = self.point
        estimates = point.evaluation.estimates
        self._on_iteration(
            Iteration(
                self._iteration, point.value, estimates, self._evaluation_count, point.x, point.gradient
            )
        )
