"""The IGNORE and ACCEPT lists of $DATA."""

import operator
from collections import Counter
from dataclasses import dataclass

import numpy as np

from nmpy.common.arrays import Mask
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import DataSpec, RowFilter
from nmpy.data.cell_table import MAX_CELL_LENGTH, encode_cell
from nmpy.data.data_errors import report_first_record
from nmpy.data.numbers import is_na, parse_fortran_number
from nmpy.data.records import DOSE_LABELS, DataRecords

_NUMERIC_OPERATORS = {
    "EQN": operator.eq,
    "NEN": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}


@dataclass(frozen=True)
class FilterResult:
    """The remaining records, the number of rows dropped by each filter, and notices."""

    records: DataRecords
    dropped: dict[str, int]
    notices: list[Diagnostic]


@dataclass(frozen=True)
class _FilterOutcome:
    matched: Mask
    non_numeric: Mask  # a numeric test of a non-numeric cell
    equal_as_number: Mask  # a text test of the same number in another spelling


def apply_filters(records: DataRecords, spec: DataSpec) -> FilterResult:
    """Apply IGNORE or ACCEPT. Raises InputError if only a non-numeric cell could decide a numeric test."""
    conditions = spec.ignore or spec.accept
    outcomes = [_evaluate_filter(records, condition) for condition in conditions]
    matched = np.zeros(len(records), dtype=np.bool_)
    dropped: Counter[str] = Counter()
    for condition, outcome in zip(conditions, outcomes, strict=True):
        dropped[condition.written] += int(np.count_nonzero(outcome.matched & ~matched))
        matched |= outcome.matched
    if spec.accept:
        dropped = Counter({" ".join(dropped): int(np.count_nonzero(~matched))})

    errors, notices = [], []
    for condition, outcome in zip(conditions, outcomes, strict=True):
        label = records.items[condition.column].label
        cause = f", which {condition.written} cannot compare as a number"
        hint = "Correct the cell, or drop such rows with a text test (.EQ.) as well."
        errors += report_first_record(
            outcome.non_numeric & ~matched, records.describe_item, label, cause, hint
        )
        cause = f", which is not the text {condition.value} that {condition.written} tests for"
        hint = f"Write .{condition.operator}N. to compare numbers."
        # Another condition may catch the other spelling, as in (SEX.EQ.1, SEX.EQ.1.0).
        missed = outcome.equal_as_number & (~matched if condition.operator == "EQ" else matched)
        notices += report_first_record(missed, records.describe_item, label, cause, hint)
    if errors:
        raise InputError(*errors)
    return FilterResult(records.select_rows(matched if spec.accept else ~matched), dict(dropped), notices)


def _evaluate_filter(records: DataRecords, condition: RowFilter) -> _FilterOutcome:
    cells, values = records.get_cells(condition.column), records.read_numbers(condition.column)
    empty_mask = np.zeros(len(records), dtype=np.bool_)
    target = parse_fortran_number(condition.value)
    if records.items[condition.column].label in ("DV", *DOSE_LABELS):
        nan_rows = np.flatnonzero(np.isnan(values))
        values[nan_rows[is_na(cells[nan_rows])]] = 0.0
    if condition.operator in _NUMERIC_OPERATORS:
        non_numeric = np.isnan(values)
        return _FilterOutcome(
            _NUMERIC_OPERATORS[condition.operator](values, target) & ~non_numeric, non_numeric, empty_mask
        )
    text = encode_cell(condition.value)
    if len(text) >= MAX_CELL_LENGTH:
        message = f"a filter's value must be shorter than {MAX_CELL_LENGTH} characters"
        raise InputError(Diagnostic(message, condition.position))
    same = cells == text
    return _FilterOutcome(
        same if condition.operator == "EQ" else ~same, empty_mask, (values == target) & ~same
    )
