"""A problem bound to its data and kernel, to be evaluated many times at different estimates."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from threading import Thread
from typing import Self

from nmpy.codegen import compile_model
from nmpy.common.errors import NmpyError
from nmpy.data.dataset import Dataset
from nmpy.data.repeated_records import expand_repeated_records
from nmpy.engine.tasks.thread_pool import ThreadPool
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.failure_diagnosis import explain_evaluation_error
from nmpy.model.ir.nodes import Code
from nmpy.model.problem import Problem
from nmpy.model.steps import Estimation, Likelihood, OutputItem, Simulation
from nmpy.optimization.parameter_space import ParameterSpace
from nmpy.pipeline import single_subject
from nmpy.pipeline.steps import StepRequest, iter_subproblems
from nmpy.results.estimation import EstimationResult, IndividualEstimates, Status
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult
from nmpy.simulation.correlated_errors import insert_simeps_call


class BoundModel:
    """`problem` and `dataset`, compiled and bound at the first call and reused by all later calls.

    A result depends only on the arguments of its call: the problem's own $SIMULATION, $ESTIMATION,
    $COVARIANCE and $TABLE records are not run. Estimates have the control stream's dimensions, and columns
    have one value per record of `dataset`, by item key. All methods raise RunError if the model fails.

    `threads` = None means the default count. Unless it is 1, use the model as a context manager, which stops
    the worker threads. It is not thread-safe.
    """

    def __init__(self, problem: Problem, dataset: Dataset, threads: int | None = 1) -> None:
        self.problem = problem
        self._engine_dataset, self._output_rows = expand_repeated_records(dataset)
        if problem.single_subject:
            self._engine_dataset = single_subject.convert_dataset(self._engine_dataset)
        self._exit_stack = ExitStack()
        self._thread_pool = self._exit_stack.enter_context(ThreadPool(threads))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def predict(
        self,
        estimates: Estimates,
        items: Iterable[OutputItem],
        step: Estimation | None = None,
        stored_individuals: tuple[IndividualEstimates, ...] = (),
    ) -> SubproblemResult:
        """Return the `columns` of `items` at ETA = 0, or at the individual estimates of `step`.

        With `step`, `estimations` holds its evaluation, and a subject that then fails has NaN and a notice.
        The mode searches start from `stored_individuals`, a finished run's, if their subjects match.
        """
        steps = (step,) if step else ()
        request = StepRequest(
            estimates, steps, items=tuple(items), evaluate_only=True, stored_individuals=stored_individuals
        )
        (result,) = self.run_steps(request)
        return result

    def simulate(
        self, estimates: Estimates, step: Simulation, items: Iterable[OutputItem] = ()
    ) -> Iterator[SubproblemResult]:
        """Yield the `simulated_data` and the `columns` of `items` for each subproblem of `step`."""
        return self.run_steps(StepRequest(estimates, simulation=replace(step, only=True), items=tuple(items)))

    def compute_objective(
        self,
        estimates: Estimates,
        step: Estimation | None = None,
        stored_individuals: tuple[IndividualEstimates, ...] = (),
    ) -> EstimationResult:
        """Return the `objective` and `individuals` of `step` at `estimates`, without a search.

        `step` defaults to the problem's last one; raise ValueError if there is none.
        """
        if not step and not self.problem.estimations:
            raise ValueError("`step` is required, since the problem has no estimation step")
        step = replace(step or self.problem.estimations[-1], implied=False)
        return self.predict(estimates, (), step, stored_individuals).estimations[-1]

    def fit(self, start: Estimates, steps: Sequence[Estimation]) -> tuple[EstimationResult, ...]:
        """Run `steps`, the first from `start` and each other from its predecessor's estimates.

        A search keeps each fixed parameter at the problem's value, so `start` must have that value too.
        """
        (result,) = self.run_steps(StepRequest(start, tuple(steps)))
        return result.estimations

    def run_steps(self, request: StepRequest) -> Iterator[SubproblemResult]:
        """Yield each subproblem's result. After Ctrl-C, yield the partial one, then raise KeyboardInterrupt.

        Raise ValueError if the last estimation step interprets Y differently from the problem's last one.
        """
        self._check_likelihood(request.estimations)
        if self.problem.single_subject:
            request = replace(request, start=single_subject.swap_omega_and_sigma(request.start))
        model = self._simulation_model if request.simulation else self._model
        try:
            for subproblem in iter_subproblems(model, request):
                yield self._select_output_rows(subproblem)
                if any(result.termination.status is Status.INTERRUPTED for result in subproblem.estimations):
                    raise KeyboardInterrupt
        except ModelEvaluationError as error:
            raise explain_evaluation_error(model, error) from None

    @cached_property
    def _model(self) -> EngineModel:
        return self._bind_code(self.problem.code)

    @cached_property
    def _simulation_model(self) -> EngineModel:
        """The same as `_model`, unless the code sets CORRL2 and needs a SIMEPS call."""
        code = insert_simeps_call(self.problem.code)
        return self._model if code is self.problem.code else self._bind_code(code)

    def _bind_code(self, code: Code) -> EngineModel:
        problem = _convert_problem(self.problem, code)
        space = ParameterSpace(problem)
        compiled_model = compile_model(problem.code, problem.kinetics)
        return EngineModel(problem, self._engine_dataset, compiled_model, space, self._thread_pool)

    def _check_likelihood(self, steps: Sequence[Estimation]) -> None:
        own_steps = self.problem.estimations
        expected = own_steps[-1].likelihood if own_steps else Likelihood.PREDICTION
        if steps and steps[-1].likelihood is not expected:
            raise ValueError(f"the step has likelihood {steps[-1].likelihood.name}; expected {expected.name}")

    def _select_output_rows(self, subproblem: SubproblemResult) -> SubproblemResult:
        if (rows := self._output_rows) is None:
            return subproblem
        return replace(subproblem, columns={key: column[rows] for key, column in subproblem.columns.items()})


def start_background_compilation(problem: Problem) -> None:
    """Compile the model on a daemon thread while the caller reads the data."""

    def compile_quietly() -> None:
        with suppress(NmpyError):  # BoundModel raises the same error
            code = insert_simeps_call(problem.code) if problem.simulation else problem.code
            compile_model(_convert_problem(problem, code).code, problem.kinetics)

    Thread(target=compile_quietly, daemon=True).start()  # daemon: Ctrl-C or a data error need not wait


def _convert_problem(problem: Problem, code: Code) -> Problem:
    """Return `problem` with `code`, in the engine's form."""
    problem = replace(problem, code=code)
    return single_subject.convert_problem(problem) if problem.single_subject else problem
