"""Notices about data that are valid but probably unintended."""

import re
import string
from dataclasses import replace

import numpy as np

from nmpy.common.arrays import Mask
from nmpy.common.errors import Diagnostic
from nmpy.control.data_spec import RESERVED_LABELS, DataSpec
from nmpy.data.columns import Columns, get_column_or_zeros, has_observation
from nmpy.data.data_errors import report_first_record
from nmpy.data.dataset import DataRequirements, RecordUsage
from nmpy.data.events import is_reset
from nmpy.data.header import DataHeader, find_misplaced_label
from nmpy.data.individuals import mark_run_starts, mark_subject_starts
from nmpy.data.records import DataRecords

_MAX_LONG_ROWS = 1000  # inspected for text past the last column
_INNER_DASH = re.compile(rb"-(?<=\d-)\d")
_MAX_EXACT_ID = 2**53


def find_notices(
    records: DataRecords,
    header: DataHeader | None,
    columns: Columns,
    spec: DataSpec,
    requirements: DataRequirements,
) -> list[Diagnostic]:
    """Return the notices for `records`, whose numeric values are `columns`."""
    return [
        *(find_misplaced_label(header, records.items) if header else ()),
        *_find_long_rows(records, header),
        *_find_alphabetic_ids(records, spec),
        *_find_implicit_exponents(records),
        *_find_empty_covariates(records, columns, spec, requirements),
        *_find_empty_observations(records, columns, requirements),
        *_check_observation_count(columns, spec, requirements),
        *_find_inexact_ids(records, columns),
        *_find_noncontiguous_ids(records, columns, requirements),
    ]


def _find_long_rows(records: DataRecords, header: DataHeader | None) -> list[Diagnostic]:
    """Report a row with extra cells: a space or comma inside a cell shifts all later cells."""
    table = records.table
    counts = table.cell_counts[records.rows]
    typical_count = counts.min() if header is None else len(header.names)
    expected = max(int(typical_count), len(records.items))
    if counts.min() > expected and counts.min() == counts.max():
        return []
    for row in records.rows[counts > expected][:_MAX_LONG_ROWS].tolist():
        fields = table.get_position(row).text.rstrip(", ").split(",")
        used_text = ",".join(field.strip() for field in fields[: len(records.items)])
        is_in_unused_columns = len(fields) <= expected and len(used_text.split()) == 1  # so no item shifts
        if not is_in_unused_columns and (count := len(table.get_row(row))) > expected:
            message = f"this row has {count} cells where {expected} are expected"
            hint = "Blanks, tabs and commas all separate cells. Put quotes around a cell that holds one."
            return [Diagnostic(message, table.get_position(row), hint)]
    return []


def _find_alphabetic_ids(records: DataRecords, spec: DataSpec) -> list[Diagnostic]:
    """Report IDs such as A01, which IGNORE=@ treats as comments. A leading C is a deliberate comment."""
    table = records.table
    if spec.ignore_character != "@" or records.find_column("ID") != 0 or len(records.items) < 2:
        return []
    alphabetic = np.isin(table.get_first_bytes(), list(set(string.ascii_letters.encode()) - set(b"Cc")))
    same_length = table.cell_counts == table.cell_counts[records.rows[0]]
    skipped = replace(records, rows=np.flatnonzero(alphabetic & same_length))
    kept = [column for column, item in enumerate(records.items) if column and not item.dropped]
    numeric = np.sum([np.isfinite(skipped.read_numbers(column)) for column in kept], axis=0) > len(kept) / 2
    hint = "An ID must be a number. Begin the row with C or # if it is meant to be left out."
    return report_first_record(numeric, skipped.describe_item, "ID", ", so IGNORE=@ drops the record", hint)


def _find_implicit_exponents(records: DataRecords) -> list[Diagnostic]:
    """Report cells such as the ID 101-002 or the range 60-70, which Fortran reads as exponent notation."""
    notices: list[Diagnostic] = []
    for column, item in enumerate(records.items if records.table.has_match(_INNER_DASH) else ()):
        if not item.dropped:
            has_inner_dash = np.strings.isdigit(np.strings.replace(records.get_cells(column), b"-", b"", 1))
            has_inner_dash &= np.strings.find(records.get_cells(column), b"-") > 0
            cause, hint = ", in which the dash begins an exponent", "As in NONMEM, 1-2 is read as 0.01."
            notices += report_first_record(has_inner_dash, records.describe_item, item.label, cause, hint)
    return notices


def _find_empty_covariates(
    records: DataRecords, columns: Columns, spec: DataSpec, requirements: DataRequirements
) -> list[Diagnostic]:
    notices = []
    for column, item in enumerate(records.items):
        covariate = not item.dropped and item.label not in RESERVED_LABELS
        if covariate and item.label in requirements.code_labels and spec.null is None:
            empty = records.mark_empty_cells(column, among=columns[item.label] == 0)
            empty &= _mark_used_records(
                requirements.record_usage.get(item.label, RecordUsage.ALL), columns, requirements
            )
            hint = "Fill it in, or write NULL=0 in $DATA if 0 is meant."
            notices += report_first_record(
                empty, records.describe_item, item.label, ", so the code reads 0", hint
            )
    return notices


def _mark_used_records(usage: RecordUsage, columns: Columns, requirements: DataRequirements) -> Mask:
    mask = np.full(len(columns["DV"]), RecordUsage.ALL in usage)
    if RecordUsage.OBSERVATIONS in usage:
        mask |= has_observation(columns)
    if RecordUsage.FIRST in usage:
        mask |= mark_subject_starts(columns, requirements) | (get_column_or_zeros(columns, "CALL") != 0)
        mask |= is_reset(columns) if requirements.compartments else False
    return mask


def _check_observation_count(
    columns: Columns, spec: DataSpec, requirements: DataRequirements
) -> list[Diagnostic]:
    if not requirements.fitted or not get_column_or_zeros(columns, "MDV").all():
        return []
    hint = "An observation has MDV 0, EVID 0 and no AMT. Check $INPUT and the filters."
    return [Diagnostic(f"{spec.file} has no observations", spec.position, hint)]


def _find_empty_observations(
    records: DataRecords, columns: Columns, requirements: DataRequirements
) -> list[Diagnostic]:
    column = records.find_column("DV")
    if column is None or not requirements.fitted:
        return []
    empty = records.mark_empty_cells(column, among=(columns.get("MDV", 0) == 0) & (columns["DV"] == 0))
    hint = "Set MDV to 1 if nothing was observed."
    return report_first_record(empty, records.describe_item, "DV", ", so it is fitted as an observed 0", hint)


def _find_inexact_ids(records: DataRecords, columns: Columns) -> list[Diagnostic]:
    inexact = np.abs(get_column_or_zeros(columns, "ID")) >= _MAX_EXACT_ID
    return report_first_record(
        inexact, records.describe_item, "ID", ", which has too many digits to tell subjects apart"
    )


def _find_noncontiguous_ids(
    records: DataRecords, columns: Columns, requirements: DataRequirements
) -> list[Diagnostic]:
    if requirements.single_subject or "ID" not in columns:
        return []
    repeated = mark_run_starts(columns["ID"])
    starts = np.flatnonzero(repeated)
    repeated[starts[np.unique(columns["ID"][starts], return_index=True)[1]]] = False
    hint = "Keep a subject's records together if they belong to one individual."
    return report_first_record(
        repeated, records.describe_item, "ID", " again, which starts a separate subject", hint
    )
