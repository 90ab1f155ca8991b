"""The interfaces that receive a run's progress events and results."""

from abc import ABC, abstractmethod
from pathlib import Path

from nmpy.common.errors import Diagnostic
from nmpy.data.dataset import Dataset
from nmpy.model.problem import ControlStream, Problem
from nmpy.results.estimation import Iteration
from nmpy.results.subproblem import SubproblemResult


class RunObserver:
    """Receives a run's progress events. The base class ignores them."""

    def handle_notice(self, notice: Diagnostic) -> None:
        """Called once for each distinct notice."""

    def handle_iteration(self, method: str, iteration: Iteration) -> None:
        """Called after each iteration of the estimation method with the title `method`."""

    def handle_subproblem(self, problem: Problem, result: SubproblemResult) -> None:
        """Called after each subproblem, before its result is recorded."""


class RunRecorder(ABC):
    """Stores a run's results as they are computed."""

    def __init__(self, observer: RunObserver) -> None:
        self.observer = observer
        self.notices: list[Diagnostic] = []

    def add_notices(self, *notices: Diagnostic) -> None:
        """Store each notice that is not a duplicate, and pass it to the observer."""
        for notice in notices:
            if notice not in self.notices:
                self.notices.append(notice)
                self.observer.handle_notice(notice)

    @abstractmethod
    def begin_run(self, stream: ControlStream) -> None:
        """Raise InputError, before any computation, if the outputs of `stream` cannot be recorded."""

    @abstractmethod
    def resolve_input_path(self, path: Path) -> Path:
        """Return the current location of the input `path`, which a previous problem may have written."""

    @abstractmethod
    def begin_problem(self, problem: Problem, data: Dataset) -> None:
        """Prepare to record the subproblems of `problem`."""

    @abstractmethod
    def record_subproblem(self, problem: Problem, data: Dataset, result: SubproblemResult) -> None:
        """Record `result` with its tables."""

    @abstractmethod
    def end_problem(self) -> None:
        """Mark the current problem's outputs as complete."""
