"""Converts the kept items to numeric columns, validates their cells, and adds NM-TRAN's implied items."""

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import DataSpec, InputItem
from nmpy.data.data_errors import DataErrorCollector
from nmpy.data.dataset import DataRequirements
from nmpy.data.numbers import is_na
from nmpy.data.records import DATE_LABELS, DOSE_LABELS, DataRecords
from nmpy.data.times import read_hours

Columns = dict[str, Array]

_ALWAYS_USED = frozenset({"ID", "L2", "MDV", "REPL_", "RPT_"})
_ALWAYS_USED_BY_PREDPP = frozenset({"TIME", "EVID", "XVID1", "XVID2", "XVID3", "XVID4", "XVID5"})


def read_columns(records: DataRecords, spec: DataSpec, requirements: DataRequirements) -> Columns:
    """Return one array per kept item, then per implied item, each of shape (len(records),).

    NA reads as 0 in a cell that its record does not use. Raises InputError for other non-numeric cells.
    """
    columns: Columns = {}
    invalid_by_column: dict[int, Mask] = {}
    for column, item in enumerate(records.items):
        if not item.dropped:
            values = (
                read_hours(records, column) if item.label in ("TIME", "II") else records.read_numbers(column)
            )
            if (invalid := np.isnan(values)).any():
                invalid_by_column[column] = invalid
            values[invalid | np.isin(values, spec.missing_values)] = 0.0
            columns[item.label] = values
    add_implied_items(columns, records.items, requirements)
    errors = DataErrorCollector(records.describe_item)
    for column, invalid in invalid_by_column.items():
        _check_invalid_cells(records, column, invalid, columns, requirements, errors)
    errors.raise_errors()
    return columns


def check_dv_is_present(records: DataRecords, columns: Columns) -> None:
    """Raise InputError if DV is empty on every observation record, where a search would fit zeros."""
    column = records.find_column("DV")
    assert column is not None
    observations = records.select_rows(get_column_or_zeros(columns, "MDV") == 0)
    if not len(observations) or (observations.get_cells(column) != b".").any():
        return
    position, statement = observations.describe_cell(0, column)
    message = f"{statement} on all {len(observations)} observation records, so there is nothing to fit"
    hint = "Check that $INPUT lists the columns in the order of the data, and that DV is filled in."
    if (column_count := records.table.cell_counts[records.rows].max()) < len(records.items):
        hint = f"$INPUT lists {len(records.items)} items, but the data have {column_count} columns."
    raise InputError(Diagnostic(message, position, hint))


def read_misdat(records: DataRecords, spec: DataSpec) -> Columns:
    """Return, per kept item, the values that match MISDAT and 0 elsewhere. Empty without MISDAT."""
    misdat: Columns = {}
    for column, item in enumerate(records.items if spec.missing_values else ()):
        if not item.dropped:
            values = records.read_numbers(column)
            misdat[item.label] = np.where(np.isin(values, spec.missing_values), values, 0.0)
    return misdat


def add_implied_items(columns: Columns, items: tuple[InputItem, ...], requirements: DataRequirements) -> None:
    """Add to `columns` the second item of a pair such as ID=TIME, and the EVID and MDV that PREDPP needs."""
    columns |= {item.second_label: columns[item.label].copy() for item in items if item.second_label}
    if requirements.compartments is None:
        return
    if "EVID" not in columns:
        dose = np.any([get_column_or_zeros(columns, label) != 0 for label in ("AMT", "RATE", "SS")], axis=0)
        columns["EVID"] = np.where(dose, 1.0, np.where(has_observation(columns), 0.0, 2.0))
    if "MDV" not in columns:
        columns["MDV"] = (columns["EVID"] != 0).astype(np.float64)


def get_column_or_zeros(columns: Columns, label: str) -> Array:
    """Return `columns[label]` without copying, or new zeros if the item is absent."""
    return columns[label] if label in columns else np.zeros(len(columns["DV"]))


def has_observation(columns: Columns) -> Mask:
    """Return a mask of the records with MDV 0 or 100; 100 is an observation that estimation excludes."""
    return np.isin(get_column_or_zeros(columns, "MDV"), (0, 100))


def _check_invalid_cells(
    records: DataRecords,
    column: int,
    invalid: Mask,
    columns: Columns,
    requirements: DataRequirements,
    errors: DataErrorCollector,
) -> None:
    item = records.items[column]
    label = item.label
    missing = np.zeros_like(invalid)
    missing[invalid] = is_na(records.select_rows(invalid).get_cells(column))
    ambiguous = np.zeros_like(invalid)
    ambiguous[invalid] = records.reader.mark_ambiguous_cells(records.select_rows(invalid).get_cells(column))
    text = invalid & ~missing & ~ambiguous
    hint = "Write it with a decimal point and no thousands separator."
    errors.add_error(ambiguous, label, ", which could be a fraction or thousands", hint)
    if label == "DV":
        observed = has_observation(columns)
        hint = "Give a number, set MDV to 1, or drop the row with IGNORE."
        errors.add_error(
            (text | (missing & requirements.fitted)) & observed, label, " on an observation record", hint
        )
        return
    name = item.printed_label
    hint = f"Write {name}=DROP in $INPUT"
    hint += "; TIME is still counted from it." if label in DATE_LABELS else " if the model does not need it."
    if label in ("TIME", "II"):
        errors.add_error(text, label, ", which is neither a number nor a clock time (hh:mm or hh:mm:ss)")
    else:
        errors.add_error(
            text, label, ", which is not a number", "" if _is_read(label, name, requirements) else hint
        )
    hint = "Give a value, or drop the row with IGNORE."
    errors.add_error(
        missing & _mark_required_cells(label, name, columns, requirements),
        label,
        ", but the model needs its value",
        hint,
    )


def _is_read(label: str, name: str, requirements: DataRequirements) -> bool:
    by_predpp = requirements.compartments is not None and label in {
        "CMT",
        *DOSE_LABELS,
        *_ALWAYS_USED_BY_PREDPP,
    }
    return by_predpp or label in _ALWAYS_USED or not requirements.code_labels.isdisjoint({label, name})


def _mark_required_cells(
    label: str, name: str, columns: Columns, requirements: DataRequirements
) -> Mask | bool:
    """Return a mask of the records on which NA is an error instead of an empty cell."""
    if label in DOSE_LABELS:
        return False  # a dose that lacks an item it needs fails in `build_events`
    if label == "CMT" and requirements.compartments and requirements.code_labels.isdisjoint({label, name}):
        return np.isin(columns["EVID"], (0, 1, 4))
    return _is_read(label, name, requirements)
