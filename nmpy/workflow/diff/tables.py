"""Column-by-column comparison of the tables of two runs."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.results.run import RunResult
from nmpy.workflow.diff.checks import (
    CheckCategory,
    CheckOutcome,
    DiffCheck,
    DiffTolerances,
    ToleranceChecker,
    check_equality,
)
from nmpy.workflow.diff.estimation import compute_rounding_error

_MONTE_CARLO_COLUMN = re.compile(r"NPDE?|EC?WRES|EI?PRE?D|EI?RE?S|EIWRE?S")
_MONTE_CARLO_TOLERANCE = 0.5  # root mean square difference, in standard deviations of the column
_TABLE_DIGITS = 5
_SOLVER_TOLERANCE = 1e-6  # relative to a column's largest value
_ETA_TOLERANCE = 3e-4


def compare_tables(first: RunResult, second: RunResult, tolerances: DiffTolerances) -> Iterator[CheckOutcome]:
    """Yield the checks of each pair of tables, and the reason for each table that is not compared."""
    data_labels = _parse_input_labels(first.control_text)
    pairs = _match_table_names(first, second)
    for run, paired in ((first, pairs.keys()), (second, pairs.values())):
        yield from (f"{name}: only one run has it" for name in run.tables if name not in paired)
    is_same_directory = (
        first.listing and second.listing and first.listing.parent.samefile(second.listing.parent)
    )
    for name, other_name in pairs.items():
        if is_same_directory and name == other_name:
            yield f"{name}: both runs name the same file"
        else:
            yield from _compare_table(
                name, first.tables[name], second.tables[other_name], data_labels, tolerances
            )


def _parse_input_labels(control_text: str) -> set[str]:
    records = re.findall(r"(?m)^[ \t]*\$INP\w*([^$]*)", re.sub(";.*", "", control_text.upper()))
    return set(
        re.findall(r"\w+", re.sub(r"\w+\s*=\s*(DROP|SKIP)|(DROP|SKIP)\s*=\s*\w+", "", " ".join(records)))
    )


def _match_table_names(first: RunResult, second: RunResult) -> dict[str, str]:
    """Match tables by name, and the rest in order if their columns are equal, as for sdtab1 and sdtab2."""
    pairs = {name: name for name in first.tables if name in second.tables}
    unpaired = [name for name in second.tables if name not in pairs]
    for name in (name for name in first.tables if name not in pairs):
        matches = [other for other in unpaired if list(second.tables[other]) == list(first.tables[name])]
        if matches:
            pairs[name] = matches[0]
            unpaired.remove(matches[0])
    return pairs


def _extract_columns(table: pd.DataFrame, other: pd.DataFrame) -> dict[str, Array]:
    """Return the columns of `table` by label. An unlabelled table uses the labels of `other`."""
    labels = other.columns if "1" in table and table.shape[1] == other.shape[1] else table.columns
    return {label.upper(): table.iloc[:, index].to_numpy(np.float64) for index, label in enumerate(labels)}


def _compare_table(
    name: str, first: pd.DataFrame, second: pd.DataFrame, data_labels: set[str], tolerances: DiffTolerances
) -> Iterator[DiffCheck]:
    first_columns, second_columns = _extract_columns(first, second), _extract_columns(second, first)
    yield check_equality(CheckCategory.TABLES, f"{name}: rows", len(first), len(second))
    for label in first_columns | second_columns:
        if label not in first_columns or label not in second_columns:
            yield check_equality(
                CheckCategory.TABLES,
                f"{name}: column {label}",
                *("present" if label in columns else "absent" for columns in (first_columns, second_columns)),
            )
        elif row_count := min(len(first), len(second)):
            pair = first_columns[label][:row_count], second_columns[label][:row_count]
            yield _compare_column(f"{name}: {label}", label, *pair, label in data_labels, tolerances)


def _compare_column(
    name: str, label: str, first: Array, second: Array, is_data: bool, tolerances: DiffTolerances
) -> DiffCheck:
    identifiers = ("row", np.arange(1.0, len(first) + 1))
    allowance = compute_rounding_error(first, second, _TABLE_DIGITS)
    if is_data:
        return ToleranceChecker(CheckCategory.DATA, 0).compare_values(
            name, first, second, rounding=allowance, identifiers=identifiers
        )
    if _MONTE_CARLO_COLUMN.fullmatch(label) and np.isfinite(first + second).all() and first.std():
        rms_difference = float(np.sqrt(np.mean((first - second) ** 2)) / first.std())
        means = float(first.mean()), float(second.mean())
        return DiffCheck(
            CheckCategory.TABLES,
            name,
            *means,
            rms_difference,
            _MONTE_CARLO_TOLERANCE,
            "SD (RMS)",
            len(first),
            worst="mean",
        )
    sizes = np.fmin(np.abs(first), np.abs(second))
    nonzero_sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    median_size, max_size = (np.median(nonzero_sizes), nonzero_sizes.max()) if len(nonzero_sizes) else (0, 0)
    allowance += _ETA_TOLERANCE if re.fullmatch(r"ETA?\d+", label) else _SOLVER_TOLERANCE * max_size
    return ToleranceChecker(CheckCategory.TABLES, tolerances.table, "%").compare_values(
        name, first, second, (sizes + median_size) / 100, allowance, identifiers
    )
