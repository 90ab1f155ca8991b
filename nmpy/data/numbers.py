"""Conversion of cells to numbers."""

import math
import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.data.cell_table import Cells, CellTable, decode_cell, encode_cell

_FORTRAN_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[DE]([-+]?\d+)|([-+]\d+))?", re.I | re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")  # 1,234 or 1.234: a fraction or thousands
_NOT_AVAILABLE = {"NA", "N/A", "#N/A", "NAN", "<NA>", "NULL", "NONE"}
_IS_PLAIN_BYTE = np.isin(np.arange(256), list(b"\0+-.0123456789Ee"))


def _compile_decimal_pattern(mark: bytes) -> re.Pattern[bytes]:
    """Return a pattern that matches a whole cell in which `mark` cannot be a thousands separator."""
    grouped = rb"[1-9]\d{0,2}%b\d{3}[,\n]" % mark
    return re.compile(rb"[,\n][-+]?+(?!%b)\d*+%b\d++(?:[Ee][-+]?\d++)?[,\n]" % (grouped, mark))


def parse_fortran_number(text: str) -> float:
    """Parse `text`; NaN unless it is a finite number. Accepts 1D3, 1+3 for 1E+3, and a lone sign as 0."""
    if text in ("+", "-"):
        return 0.0
    match = _FORTRAN_NUMBER.fullmatch(text)
    value = float(f"{match[1]}e{match[2] or match[3] or 0}") if match else math.nan
    return value if math.isfinite(value) else math.nan


def map_distinct(convert: Callable[[str], float], cells: Cells) -> Array:
    """Return `convert` of every cell, calling it once per distinct text."""
    distinct, codes = np.unique(cells, return_inverse=True)
    return np.array([convert(decode_cell(cell)) for cell in distinct.tolist()], dtype=np.float64)[codes]


def is_na(cells: Cells) -> Mask:
    """Return a mask of the cells that spell NA as R, pandas or a spreadsheet does."""
    return map_distinct(lambda text: text.upper() in _NOT_AVAILABLE, cells) > 0


class NumberReader:
    """Converts cells to numbers, with the decimal mark inferred from the whole file."""

    def __init__(self, table: CellTable, null: str | None) -> None:
        self._table = table
        self._null = parse_fortran_number(null) if null and null not in ". " else 0.0

    def read_numbers(self, cells: Cells) -> Array:
        """Return one value per cell; NaN where a cell is non-numeric or ambiguous."""
        run_starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]][: len(cells)])
        return np.repeat(self._read_each(cells[run_starts]), np.diff(np.r_[run_starts, len(cells)]))

    def mark_ambiguous_cells(self, cells: Cells) -> Mask:
        """Return a mask of the cells in which the separator may mark either decimals or thousands."""
        return map_distinct(self._is_ambiguous, cells) > 0

    def _parse_number(self, text: str) -> float:
        text = text.strip().replace("\N{MINUS SIGN}", "-")
        return math.nan if self._is_ambiguous(text) else parse_fortran_number(text.replace(",", "."))

    def _is_ambiguous(self, text: str) -> bool:
        if not _GROUPED.fullmatch(text):
            return False
        return (
            self._has_decimal_points or not self._has_decimal_commas
            if "," in text
            else not self._is_point_decimal
        )

    def _read_each(self, cells: Cells) -> Array:
        values = np.full(len(cells), self._null)
        nonempty = cells != b"."
        plain = nonempty & _IS_PLAIN_BYTE[cells.view(np.uint8).reshape(-1, cells.itemsize)].all(axis=1)
        plain &= self._is_point_decimal
        try:
            with np.errstate(over="ignore"):
                values[plain] = cells[plain].astype(np.float64)
        except ValueError:
            plain[:] = False
        other = nonempty & ~(plain & np.isfinite(values))
        values[other] = map_distinct(self._parse_number, cells[other])
        return values

    @cached_property
    def _has_decimal_commas(self) -> bool:
        comma = encode_cell(",")
        return self._table.has_match(re.compile(comma)) and self._table.has_match(
            _compile_decimal_pattern(comma)
        )

    @cached_property
    def _has_decimal_points(self) -> bool:
        return self._table.has_match(_compile_decimal_pattern(rb"\."))

    @property
    def _is_point_decimal(self) -> bool:
        return not self._has_decimal_commas or self._has_decimal_points
