"""A subset of a file's rows, with columns labelled by $INPUT."""

from dataclasses import dataclass, replace

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.common.errors import Position
from nmpy.control.data_spec import InputItem
from nmpy.data.cell_table import Cells, CellTable, Indices, decode_cell
from nmpy.data.numbers import NumberReader

DOSE_LABELS = ("AMT", "RATE", "SS", "II", "ADDL")
DATE_LABELS = ("DATE", "DAT1", "DAT2", "DAT3")

_MAX_DISPLAY_LENGTH = 40
_BLOCK_ROWS = 1 << 15  # read at a time, so that the temporary arrays stay in the processor's cache


@dataclass(frozen=True)
class DataRecords:
    """A view of `table`: record i is the row `rows[i]`, and column j is `items[j]`."""

    table: CellTable
    items: tuple[InputItem, ...]
    rows: Indices
    reader: NumberReader
    decimals: tuple[int, ...] = ()  # that a Fortran format implies, by column

    def __len__(self) -> int:
        return len(self.rows)

    def select_rows(self, selector: Mask | slice) -> "DataRecords":
        """Return the records that `selector` selects. They share `table`."""
        return replace(self, rows=self.rows[selector])

    def find_column(self, label: str) -> int | None:
        """Return the index of the item `label`, or None. Kept items take precedence over dropped ones."""
        columns = [
            column for column, item in enumerate(self.items) if label in (item.label, item.second_label)
        ]
        return min(columns, key=lambda column: self.items[column].dropped, default=None)

    def get_cells(self, column: int) -> Cells:
        """Return the text of `column`, one cell per record."""
        return self.table.get_cells(column, self.rows)

    def mark_empty_cells(self, column: int, among: Mask) -> Mask:
        """Return a mask of the records in `among` whose cell in `column` is empty."""
        empty = among.copy()
        empty[among] = self.select_rows(among).get_cells(column) == b"."
        return empty

    def read_numbers(self, column: int) -> Array:
        """Return a new array with one value per record; NaN where the cell is non-numeric."""
        blocks = np.array_split(self.rows, len(self) // _BLOCK_ROWS + 1)
        return np.concatenate(
            [self._parse_cells(self.table.get_cells(column, rows), column) for rows in blocks]
        )

    def _parse_cells(self, cells: Cells, column: int) -> Array:
        values = self.reader.read_numbers(cells)
        if self.decimals:
            values[np.strings.find(cells, b".") < 0] /= 10.0 ** self.decimals[column]
        return values

    def describe_item(self, record: int, label: str) -> tuple[Position, str]:
        """Like `describe_cell`, for the item `label`, which may be absent from $INPUT."""
        column = self.find_column(label)
        if column is None:
            return self.table.get_position(int(self.rows[record])), f"$INPUT has no {label}"
        return self.describe_cell(record, column)

    def describe_cell(self, record: int, column: int) -> tuple[Position, str]:
        """Return a cell's source position and a description such as "WT (item 2) is NA"."""
        text = decode_cell(self.select_rows(slice(record, record + 1)).get_cells(column)[0])
        display_text = (
            "empty"
            if text == "."
            else text
            if len(text) <= _MAX_DISPLAY_LENGTH
            else f"{text[:_MAX_DISPLAY_LENGTH]}…"
        )
        name = f"{self.items[column].printed_label} (item {column + 1})"
        return self.table.get_position(int(self.rows[record]), column), f"{name} is {display_text}"
