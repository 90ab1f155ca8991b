"""$TABLE: record selection, and formatting for table files and the listing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.problem import Problem
from nmpy.model.steps import ScatterplotSpec, TableRowSelection, TableSpec
from nmpy.output.listing.layout import get_cell_format
from nmpy.output.record_format import parse_record_format
from nmpy.results.estimation import Status
from nmpy.results.fortran import (
    CHUNK_ROWS,
    EditDescriptor,
    join_characters,
    parse_delimited_format,
    parse_descriptor,
)
from nmpy.results.subproblem import SubproblemResult

ColumnsByKey = Mapping[str, Array]
RecordIndices = NDArray[np.int64]
OutputStep = TypeVar("OutputStep", TableSpec, ScatterplotSpec)

_ROWS_PER_HEADER = 900
_ROWS_PER_PAGE = 26


def select_output_steps(
    steps: Sequence[OutputStep], result: SubproblemResult
) -> Iterator[tuple[int, OutputStep]]:
    """Yield the tables or plots to write, numbered from 1. A conditional one requires convergence."""
    if not _has_final_status(result, Status.INTERRUPTED):
        has_failed = _has_final_status(result, Status.STALLED, Status.OUT_OF_EVALUATIONS)
        yield from ((n, step) for n, step in enumerate(steps, 1) if not (has_failed and step.conditional))


def iter_skipped_step_notices(problem: Problem, result: SubproblemResult) -> Iterator[Diagnostic]:
    """Yield a notice for each conditional table or plot, if the last search did not converge."""
    if _has_final_status(result, Status.STALLED, Status.OUT_OF_EVALUATIONS):
        steps: tuple[TableSpec | ScatterplotSpec, ...] = (*problem.tables, *problem.scatters)
        message = "this output is omitted where the search did not converge"
        yield from (
            Diagnostic(message, step.position, "UNCONDITIONAL keeps it.")
            for step in steps
            if step.conditional
        )


def _has_final_status(result: SubproblemResult, *statuses: Status) -> bool:
    return bool(result.estimations) and result.estimations[-1].termination.status in statuses


def select_table_records(
    table: TableSpec, columns: ColumnsByKey, starts: RecordIndices, *, apply_exclusions: bool = True
) -> RecordIndices:
    """Return the indices of the records of `table`, in output order.

    `starts` holds each subject's first record index, then the record count.
    """
    match table.rows:
        case TableRowSelection.ALL:
            records = np.arange(starts[-1])
        case TableRowSelection.FIRST:
            records = starts[:-1]
        case TableRowSelection.LAST:
            records = starts[1:] - 1
        case TableRowSelection.FIRST_AND_LAST:
            records = np.union1d(starts[:-1], starts[1:] - 1)
    for item in table.exclude_by if apply_exclusions else ():
        records = records[columns[item.key][records] == 0]
    if table.sort_by:
        records = records[np.lexsort([columns[item.key][records] for item in reversed(table.sort_by)])]
    return records


class TableFormatter:
    """Formats one $TABLE record for its file. The constructor raises InputError for an invalid format."""

    def __init__(self, table: TableSpec, number: int) -> None:
        self.table = table
        names = [item.label for item in table.items]
        try:
            self._delimited_format = parse_delimited_format(table.format)
            self._row_format = (
                parse_record_format(table.row_format, for_labels=False) if table.row_format else None
            )
            label_format = (
                parse_record_format(table.label_format, for_labels=True) if table.label_format else None
            )
        except ValueError as error:
            raise InputError(Diagnostic(str(error), table.position)) from None
        self._title = f"TABLE NO.{number:3d}\n".encode() * table.title
        self._labels = (
            f"{(label_format or self._delimited_format).format_labels(names)}\n".encode() * table.labels
        )

    def format_subproblem(
        self, columns: ColumnsByKey, starts: RecordIndices, *, appends: bool
    ) -> Iterator[bytes]:
        """Yield one subproblem's lines in chunks of bounded size. `appends`: the file has content."""
        table = self.table
        if not (appends and table.one_header_per_file):
            yield self._title + self._labels
        records = select_table_records(table, columns, starts)
        repeats_labels = table.labels and not (table.one_header or table.one_header_per_file)
        chunk_size = CHUNK_ROWS // _ROWS_PER_HEADER * _ROWS_PER_HEADER
        for start in range(0, len(records), chunk_size):
            chunk_records = records[start : start + chunk_size]
            text = b"".join(self._format_rows([columns[item.key][chunk_records] for item in table.items]))
            if not repeats_labels:
                yield text
                continue
            # Splitting the text is several times faster than formatting each block of rows separately.
            line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
            stride = _ROWS_PER_HEADER * (len(line_ends) // len(chunk_records))
            offsets = [0, *line_ends[stride - 1 : -1 : stride], len(text)]
            yield self._labels * (start > 0) + self._labels.join(
                text[begin:end] for begin, end in pairwise(offsets)
            )

    def _format_rows(self, values: list[Array]) -> Iterator[bytes]:
        if self._row_format:
            return self._row_format.format_rows(values)
        return self._delimited_format.format_rows(
            values, [self._id_format if item.key == "ID" else None for item in self.table.items]
        )

    @property
    def _id_format(self) -> EditDescriptor | None:
        with suppress(ValueError):  # NONMEM also ignores an invalid IDFORMAT
            return parse_descriptor(self.table.id_format or "")
        return None


def format_listing_table(
    table: TableSpec, number: int, columns: ColumnsByKey, starts: RecordIndices, digits: int = 3
) -> Iterator[str]:
    """Yield the pages of `table` for the listing, where EXCLUDE_BY items are shown and remove no row."""
    items = (*table.items, *table.exclude_by)
    cell_format = get_cell_format(digits)
    heading = " LINE NO." + "".join(f"{item.label:{cell_format.width - 1}} " for item in items) + "\n \n"
    records = select_table_records(table, columns, starts, apply_exclusions=False)
    yield f"1TABLE NO.{number:3d}\n\n\n\n{heading}"
    for start in range(0, len(records), CHUNK_ROWS):
        chunk_records = records[start : start + CHUNK_ROWS]
        cells = [cell_format.format_array(columns[item.key][chunk_records]) for item in items]
        for line, row in enumerate(join_characters(cells).decode().splitlines(), start + 1):
            page_break = f"1\n\n{heading}" if line % _ROWS_PER_PAGE == 0 else ""
            yield f"{page_break}{line:5d}\n+      {row}\n \n"
