"""Selects a problem's rows of a file: comments, titles, FINISH and RECORDS."""

import math
import string
from dataclasses import dataclass, replace

import numpy as np

from nmpy.common.arrays import Mask
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import DataSpec
from nmpy.data.cell_table import CellTable
from nmpy.data.numbers import parse_fortran_number
from nmpy.data.records import DataRecords

_MAX_TITLE_ROWS = 100
_LETTERS = list(f"{string.ascii_letters}@#".encode())


@dataclass(frozen=True)
class RowSelection:
    """A problem's records before filtering. `skipped` counts the comment and header rows."""

    records: DataRecords
    next_row: int | None  # where a later problem continues; None if this one requested the whole file
    preamble: list[int]  # the rows with text above the file's first record
    skipped: dict[str, int]


def select_problem_rows(all_rows: DataRecords, spec: DataSpec, first_row: int) -> RowSelection:
    """Select the data rows from `first_row` (0-based). Raises InputError if RECORDS cannot be satisfied."""
    table = all_rows.table
    empty = table.mark_empty_rows()
    comments = _mark_comment_rows(table, spec.ignore_character or "#")
    null_records = spec.blank_ok and not spec.format
    selected = ~comments & (~empty | (null_records & (table.cell_counts == 1)))
    titles = _find_title_rows(all_rows.select_rows(selected))
    selected[titles] = False
    first_data_row = int(selected.argmax())
    preamble = np.flatnonzero(~empty[:first_data_row])[-_MAX_TITLE_ROWS:].tolist()

    selected[:first_row] = False
    records, next_row = _limit_records(all_rows.select_rows(selected), spec)
    skipped = {
        f"IGNORE={spec.ignore_character or '#'}": int(comments[first_row:next_row].sum()),
        "header": 0 if first_row else len(titles),
    }
    return RowSelection(
        records, next_row, preamble, {name: count for name, count in skipped.items() if count}
    )


def _mark_comment_rows(table: CellTable, character: str) -> Mask:
    return (
        np.isin(table.get_first_bytes(), _LETTERS)
        if character == "@"
        else table.has_first_character(character)
    )


def _find_title_rows(records: DataRecords) -> list[int]:
    """Return the header and the rows above it. A record with one mistyped cell is never included."""
    kept = [column for column, item in enumerate(records.items) if not item.dropped]
    id_column = next((column for column in kept if records.items[column].label == "ID"), kept[0])
    rows: list[int] = records.rows[:_MAX_TITLE_ROWS].tolist()
    count = 0
    for index, row in enumerate(rows):
        cells = records.table.get_row(row)
        if cells == ["FIN"] or (id_column < len(cells) and _is_number(cells[id_column])):
            break
        kept_cells = [cells[column] for column in kept if column < len(cells)] or cells
        if sum(map(_is_word, kept_cells)) > sum(map(_is_number, kept_cells)):
            count = index + 1
    return rows[:count]


def _is_number(cell: str) -> bool:
    return cell not in ("+", "-") and not math.isnan(parse_fortran_number(cell.replace(",", ".")))


def _is_word(cell: str) -> bool:
    """Return whether `cell` is text or dashes, as in a rule under the header or a column with no unit."""
    return set(cell) == {"-"} or (cell != "NA" and not _is_number(cell) and any(map(str.isalpha, cell)))


def _limit_records(records: DataRecords, spec: DataSpec) -> tuple[DataRecords, int | None]:
    """Return the records up to the end of this problem's data, and the next row."""
    next_row = None
    single_cell_rows = records.select_rows(records.table.cell_counts[records.rows] == 1)
    if len(finish_rows := single_cell_rows.rows[single_cell_rows.get_cells(0) == b"FIN"]):
        records, next_row = records.select_rows(records.rows < finish_rows[0]), int(finish_rows[0]) + 1
    count = _get_requested_count(records, spec)
    if count is None:
        return records, next_row
    if count > len(records):
        message = f"RECORDS={count} exceeds the {len(records)} records that are left in the file"
        raise InputError(Diagnostic(message, spec.position))
    if count < len(records):
        next_row = int(records.rows[count])
    return replace(records, rows=records.rows[:count]), next_row or len(records.table)


def _get_requested_count(records: DataRecords, spec: DataSpec) -> int | None:
    if spec.record_label is None:
        return spec.record_count
    column = records.find_column(spec.record_label)
    if column is None:
        raise InputError(Diagnostic(f"RECORDS={spec.record_label} names no item of $INPUT", spec.position))
    cells, values = records.get_cells(column), records.read_numbers(column)
    same = (cells == cells[:1]) | (values == values[:1])
    return int(np.r_[same, False].argmin())
