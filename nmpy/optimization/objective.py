"""The objective function interface of the optimizer and the covariance step."""

from dataclasses import dataclass
from typing import Protocol

from nmpy.common.arrays import Array
from nmpy.results.parameters import Estimates


@dataclass(frozen=True)
class ObjectiveEvaluation:
    """The objective and its derivatives, ordered as `Estimates.names`.

    The derivative for a covariance is for a change of both symmetric elements.
    """

    estimates: Estimates
    value: float
    gradient: Array  # includes the prior; undefined for parameters that are not estimated
    scores: Array  # shape (subjects, parameters): the gradient of each subject's objective


class Objective(Protocol):
    """An objective function that stores the subjects' ETAs between evaluations."""

    def evaluate_objective(self, estimates: Estimates) -> ObjectiveEvaluation | None:
        """Evaluate from the ETAs of the last accepted evaluation. Return None if the model fails."""

    def accept_evaluation(self) -> None:
        """Keep the ETAs of the latest evaluation."""

    def find_better_modes(self) -> ObjectiveEvaluation | None:
        """Search the ETAs from other starts. Accept and return an improved evaluation, else None."""
