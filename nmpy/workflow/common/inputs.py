"""Lookup and validation of the data items, names and estimation steps that workflows require."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.input_errors import format_spelling_hint
from nmpy.data.dataset import Dataset
from nmpy.model.problem import Problem
from nmpy.results.estimation import Termination
from nmpy.workflow.common.fitted_model import FittedModel, LoadedModel
from nmpy.workflow.common.refits import get_search_termination

_MISSING_VALUE_CODE = -99


def parse_names(names: Iterable[str]) -> list[str]:
    """Return the unique `names` in upper case. A single string is split at commas."""
    words = names.split(",") if isinstance(names, str) else names
    return list(dict.fromkeys(word.strip().upper() for word in words if word.strip()))


def get_item_column(model: LoadedModel, item: str) -> Array:
    """Return the value of `item` on each record. Raise InputError if the data lack it."""
    labels = (*model.data.labels, *model.data.synonyms)
    if item not in labels:
        cause = f"$INPUT has no item {item}, or drops it"
        raise InputError(Diagnostic(cause, model.problem.input.position, format_spelling_hint(item, labels)))
    return model.data.get_column(item)


def find_missing_values(data: Dataset, name: str) -> NDArray[np.bool_]:
    """Return a mask of the records on which item `name` is -99 (by convention) or a MISDAT value."""
    misdat = data.misdat.get(data.synonyms.get(name, name), 0)
    return np.asarray((data.get_column(name) == _MISSING_VALUE_CODE) | (misdat != 0))


def get_fit_termination(fitted: FittedModel) -> Termination:
    """Return the termination of the last estimation step that searched."""
    results = [result for problem in fitted.run.problems for result in problem.estimations]
    return get_search_termination(fitted.problem, results)


def check_refittable(problem: Problem, command: str) -> None:
    """Raise InputError, naming `command`, unless `problem` estimates from population data."""
    if problem.single_subject:
        raise InputError(Diagnostic(f"{command} needs population data, but these are of a single subject"))
    if not any(step.is_search for step in problem.estimations):
        raise InputError(Diagnostic(f"{command} needs an $ESTIMATION record that searches for estimates"))
