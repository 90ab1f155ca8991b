"""Restarts of a minimization that may have missed the lowest optimum, within a budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nmpy.estimation.classical.objective import ClassicalObjective
from nmpy.estimation.classical.restart_points import RestartPoints
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.model.steps import Estimation
from nmpy.optimization.minimizer import DEFAULT_MAX_EVALUATIONS, minimize_objective
from nmpy.optimization.objective import ObjectiveEvaluation
from nmpy.results.estimation import Iteration, Status, Termination
from nmpy.results.parameters import Estimates

_MAX_DIVERGENCE_RESTARTS = 2
_MIN_DECREASE = 0.01  # of the objective, for a restart to replace the previous optimum

# The budget of all alternative starts together. Work is counted in evaluations of one data record, not in
# seconds, so that the result does not depend on the machine.
_MAX_WORK = 4e6
_ODE_WORK_FACTOR = 20  # the cost of a record with $DES, relative to a closed form
_EVALUATION_LIMIT_FACTOR = 3  # the evaluations of one restart, relative to those before it
_MIN_EVALUATION_LIMIT = 100


class SearchResult(NamedTuple):
    """The final state of one minimization."""

    objective: ClassicalObjective
    evaluation: ObjectiveEvaluation
    termination: Termination


def run_restarts(
    model: EngineModel,
    step: Estimation,
    first_result: SearchResult,
    iterations: Sequence[Iteration],
    on_iteration: Callable[[Iteration], None],
) -> SearchResult:
    """Return the best of `first_result` and the restarts, with the evaluation count of all.

    `iterations` are those reported so far. A restart that ends lower is reported as one more iteration.
    """
    runner = _RestartRunner(model, step, first_result, iterations, on_iteration)
    try:
        if first_result.termination.status in (Status.CONVERGED, Status.STALLED):
            runner.restart_diverged_parameters()
            runner.try_alternative_starts()
            runner.run_saddle_resets()
        status = runner.best.termination.status
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    termination = replace(runner.best.termination, status=status, evaluation_count=runner.evaluation_count)
    return runner.best._replace(termination=termination)


class _RestartRunner:
    def __init__(
        self,
        model: EngineModel,
        step: Estimation,
        first_result: SearchResult,
        iterations: Sequence[Iteration],
        on_iteration: Callable[[Iteration], None],
    ) -> None:
        self._model, self._step, self._first_result = model, step, first_result
        self._first_iteration, self._iteration_number = iterations[0], iterations[-1].number
        self._on_iteration = on_iteration
        self.best = first_result
        self.evaluation_count = first_result.termination.evaluation_count

    def restart_diverged_parameters(self) -> None:
        for _ in range(_MAX_DIVERGENCE_RESTARTS):
            start = self._create_restart_points().reset_diverged_parameters()
            if start is None or not (restart := self._run_search(start)):
                return
            if restart[0].evaluation.value > self.best.evaluation.value - _MIN_DECREASE:
                return
            self._accept_restart(*restart)

    def try_alternative_starts(self) -> None:
        first_count = self._first_result.termination.evaluation_count
        max_total_count = self.evaluation_count + self._compute_evaluation_budget()
        evaluation_limit = max(_EVALUATION_LIMIT_FACTOR * first_count, _MIN_EVALUATION_LIMIT)
        for start in self._create_restart_points().select_alternative_starts():
            remaining_count = max_total_count - self.evaluation_count
            if remaining_count < first_count:
                return
            self._try_start(start, min(evaluation_limit, remaining_count))

    def run_saddle_resets(self) -> None:
        for reset_index in range(self._step.saddle_reset_count):
            self._try_start(self._create_restart_points().perturb_along_flat_direction(reset_index))

    def _try_start(self, start: Estimates, evaluation_limit: int = DEFAULT_MAX_EVALUATIONS) -> None:
        """Accept only a restart that converges: one that stalls may be at a singularity of the objective."""
        restart = self._run_search(start, evaluation_limit)
        if (
            restart
            and restart[0].termination.status is Status.CONVERGED
            and restart[0].evaluation.value < self._compute_reported_value() - _MIN_DECREASE
        ):
            self._accept_restart(*restart)

    def _create_restart_points(self) -> RestartPoints:
        best = self.best
        return RestartPoints(self._model.space, self._first_iteration, best.evaluation, best.termination)

    def _compute_evaluation_budget(self) -> int:
        """Return the number of evaluations that cost `_MAX_WORK`, at the first search's cost for each."""
        objective, _, termination = self._first_result
        work = objective.fitter.passes_per_subject * len(self._model.dataset.lines)
        if self._model.problem.code.des:
            work *= _ODE_WORK_FACTOR
        return int(_MAX_WORK * termination.evaluation_count / max(work, 1))

    def _compute_reported_value(self) -> float:
        """Return the best result's objective. After a stall, the final mode search may not reproduce it."""
        objective, evaluation, termination = self.best
        if termination.status is not Status.STALLED:
            return evaluation.value
        try:
            return objective.fit_subjects(evaluation.estimates, with_scores=False).value
        except ModelEvaluationError:
            return math.inf

    def _run_search(
        self, start: Estimates, evaluation_limit: int = DEFAULT_MAX_EVALUATIONS
    ) -> tuple[SearchResult, Iteration] | None:
        """Return the result and its last iteration, or None if MAXEVAL is exhausted or the model fails."""
        model = self._model
        remaining_count = (self._step.max_evaluations or DEFAULT_MAX_EVALUATIONS) - self.evaluation_count
        if remaining_count < 2:
            return None
        step = replace(self._step, max_evaluations=min(remaining_count, evaluation_limit))
        iterations: list[Iteration] = []
        try:
            objective = ClassicalObjective(model, step, start, model.make_zero_etas())
            if not (evaluation := objective.evaluate_objective(start)):
                return None
            objective.accept_evaluation()
            minimum = minimize_objective(objective, model.space, evaluation, step, iterations.append)
        except ModelEvaluationError:  # EXIT 2 in a restart does not invalidate the completed search
            return None
        result = SearchResult(objective, *minimum)
        self.evaluation_count += result.termination.evaluation_count
        if result.termination.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return result, iterations[-1]

    def _accept_restart(self, result: SearchResult, last_iteration: Iteration) -> None:
        self.best = result
        self._iteration_number += 1
        self._on_iteration(
            replace(last_iteration, number=self._iteration_number, evaluation_count=self.evaluation_count)
        )
