"""$DATA CHECKOUT: tables and plots of the data alone."""

import numpy as np

from nmpy.data.dataset import Dataset
from nmpy.model.problem import Problem
from nmpy.model.steps import OutputItemKind
from nmpy.results.subproblem import SubproblemResult


def build_checkout_result(problem: Problem, data: Dataset) -> SubproblemResult:
    """Return the data items as output columns. The model is not evaluated, so computed items are 0."""
    zeros = np.zeros(len(data.values))
    columns = {
        item.key: data.get_column(item.name) if item.kind is OutputItemKind.DATA else zeros
        for item in problem.reported_items
    }
    return SubproblemResult(0, columns=columns)
