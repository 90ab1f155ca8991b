"""The endpoints of a model: the data items that select them, and what the code predicts for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import RESERVED_LABELS
from nmpy.model.ir.nodes import Block, Number, Symbol, SymbolKind
from nmpy.model.ir.usage import iter_read_symbols
from nmpy.model.problem import Problem
from nmpy.workflow.common.partial_evaluation import AbstractValue, PartialEvaluator, slice_code

MAX_ENDPOINT_COUNT = 20
INVERSE_TRANSFORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "linear": lambda values: values,
    "log": lambda values: np.e**values,
    "log10": lambda values: 10.0**values,
    "log2": lambda values: 2.0**values,
    "logit": lambda values: 1 / (1 + np.e**-values),
}

_CONVENTIONAL_LABELS = ("DVID", "CMT", "YTYPE", "FLAG")
_MAX_INTEGER_LEVEL_COUNT = 100  # of an item that is tried as a selector
_F = Symbol(SymbolKind.RESERVED, "F")


@dataclass(frozen=True)
class EndpointPrediction:
    """Static properties of Y on a group of observations."""

    scale: str  # a key of INVERSE_TRANSFORMS
    compartments: frozenset[int]  # compartments whose amounts Y reads
    input_count: int  # number of THETAs and amounts that Y reads


def find_selectors(problem: Problem, observations: pd.DataFrame) -> list[str]:
    """Return the data items whose value selects the scale of Y or the observed quantity."""
    block = slice_code(problem.code, "Y")
    levels = {label: observations[label].unique() for label in _list_read_items(block)}
    constants = {label: values[0] for label, values in levels.items() if len(values) == 1}
    selectors = []
    for label, values in levels.items():
        limit = MAX_ENDPOINT_COUNT if (values % 1).any() else _MAX_INTEGER_LEVEL_COUNT
        if not 1 < len(values) <= limit or label in RESERVED_LABELS - {"CMT", "PCMT", "ID"}:
            continue
        outputs = {_evaluate_output(block, constants | {label: value}) for value in values}
        # Y is a likelihood where it has no EPS, and a placeholder where it is constant.
        outputs = {
            output for output in outputs if output.inputs and (output.error_inputs or problem.single_subject)
        }
        varies_within_subject = observations.groupby("subject")[label].nunique().max() > 1
        if any(_is_distinct_endpoint(*pair, varies_within_subject) for pair in combinations(outputs, 2)):
            selectors.append(label)
    return selectors


def choose_endpoint_items(observations: pd.DataFrame, selectors: Sequence[str]) -> list[str]:
    """Return the first varying conventional item and the `selectors`, without redundant items."""
    varying = [
        label for label in _CONVENTIONAL_LABELS if label in observations and observations[label].nunique() > 1
    ]
    labels = list(dict.fromkeys([*varying[:1], *selectors]))
    for label in labels[::-1]:
        others = [other for other in labels if other != label]
        if others and observations.groupby(others)[label].nunique().max() == 1:
            labels = others
    return labels


def describe_predictions(
    problem: Problem, observations: pd.DataFrame, labels: Sequence[str], predicted_compartments: pd.Series
) -> pd.Series:
    """Return an EndpointPrediction for each observation. `labels` are the items that define endpoints."""
    block = slice_code(problem.code, "Y")
    read_items = _list_read_items(block)
    predictions = pd.Series(None, observations.index, object)
    for _, rows in observations.groupby([predicted_compartments, *labels]):
        constants = {label: rows[label].iloc[0] for label in read_items if rows[label].nunique() == 1}
        output = _evaluate_output(block, constants)
        compartments = {
            int(symbol.indices[0].value)
            for symbol in output.inputs
            if symbol.kind is SymbolKind.AMOUNT and isinstance(symbol.indices[0], Number)
        }
        if _F in output.inputs:
            compartments.add(int(predicted_compartments[rows.index[0]]))
        predictions[rows.index] = EndpointPrediction(
            output.scale, frozenset(compartments), len(output.inputs)
        )
    return predictions


def check_scale(dv_scale: str) -> None:
    """Raise InputError unless `dv_scale` is a key of INVERSE_TRANSFORMS."""
    if dv_scale not in INVERSE_TRANSFORMS:
        message = f"dv_scale must be one of {', '.join(INVERSE_TRANSFORMS)}, not {dv_scale}"
        raise InputError(Diagnostic(message))


def apply_inverse_transform(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return a copy of `rows` with the inverse transform of each row's `scale` applied to `columns`."""
    result = rows.copy()
    for scale, group in rows.groupby("scale"):
        for column in columns:
            result.loc[group.index, column] = INVERSE_TRANSFORMS[str(scale)](group[column])
    return result


def _list_read_items(block: Block) -> list[str]:
    return list(
        dict.fromkeys(symbol.name for symbol in iter_read_symbols(block) if symbol.kind is SymbolKind.DATA)
    )


def _evaluate_output(block: Block, items: Mapping[str, float]) -> AbstractValue:
    return PartialEvaluator(block, {label: float(value) for label, value in items.items()}).get_variable("Y")


def _is_distinct_endpoint(first: AbstractValue, second: AbstractValue, varies_within_subject: bool) -> bool:
    """Exclude covariate effects (only the prediction differs) and assay changes (only the error does)."""
    if first.scale != second.scale:
        return True
    amounts = [
        {symbol for symbol in output.inputs if symbol.kind is SymbolKind.AMOUNT or symbol == _F}
        for output in (first, second)
    ]
    if all(amounts) and amounts[0] != amounts[1]:
        return varies_within_subject or amounts[0].isdisjoint(amounts[1])
    errors_differ = first.error_inputs - first.inputs != second.error_inputs - second.inputs
    return varies_within_subject and errors_differ and first.inputs != second.inputs
