"""Splits a data file into cells by NM-TRAN's rules. Rows (the file's lines) and columns are 0-based."""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nmpy.common.arrays import Mask
from nmpy.common.errors import Position

Cells = NDArray[np.bytes_]
Indices = NDArray[np.int64]

MAX_CELL_LENGTH = 64

# Separators inside a cell are escaped as control characters, which the normalised text never contains.
_ESCAPE_SEPARATORS = bytes.maketrans(b", ;\t", b"\x01\x02\x03\x02")
_UNESCAPE_SEPARATORS = bytes.maketrans(b"\x01\x02\x03", b", ;")
_CONTROL_TO_TAB = bytes(9 if code < 32 and code != 10 else code for code in range(256))
_QUOTED_SEPARATORS = re.compile(
    rb'"(?<![^,;\t \n]")(?="|(?:[^"\n,;\t ]|"")*+[,;\t ])((?:[^"\n]|"")*+)"(?![^,;\t \n])'
)
_SEMICOLON_ROW = re.compile(rb"^ *+(?:[^\s,;]*+ *+|[-+]?\d*+,\d++);", re.MULTILINE)
_NUMERIC_ROW = re.compile(rb"^[^\n\d]*+\d.*", re.MULTILINE)
_BLOCK_BYTES = 1 << 18  # processed at a time, to limit the size of temporary arrays
_TAIL_BYTES = 4096  # the separator is inferred from the end of a file, because titles come first


class CellTable:
    """An index of a file's cell boundaries, built once. A column's text is extracted on demand."""

    def __init__(self, file: str, text: str, delimited: str | None = None) -> None:
        """`delimited`, if given, is split instead of `text`, and must have the same number of lines."""
        self.file = file
        self._source_bytes = _encode_lines(text)
        self._line_starts = np.r_[0, _find_byte_offsets(self._source_bytes, b"\n") + 1]
        self._content = _normalise_separators(
            self._source_bytes if delimited is None else _encode_lines(delimited)
        )
        self._content += bytes(MAX_CELL_LENGTH)  # padding to read a full width at the last cell
        self._bytes = np.frombuffer(self._content, np.uint8)
        # Cell k lies between the separators at _separator_offsets[k] and [k + 1].
        self._separator_offsets = _find_byte_offsets(self._content, b",\n")
        self._row_starts = np.flatnonzero(self._bytes[self._separator_offsets] == ord("\n"))
        self.cell_counts = np.diff(self._row_starts)

    def __len__(self) -> int:
        return len(self.cell_counts)

    def get_cells(self, column: int, rows: Indices) -> Cells:
        """Return the text of `column`, shape (len(rows),). An empty or absent cell reads as a dot."""
        present = column < self.cell_counts[rows]
        index = np.where(present, self._row_starts[rows] + column, 0)
        starts = self._separator_offsets[index] + 1
        lengths = np.where(present, self._separator_offsets[index + 1] - starts, 0)
        width = int(np.clip(lengths.max(initial=0), 1, MAX_CELL_LENGTH))
        characters = sliding_window_view(self._bytes, width)[starts]
        characters *= np.tri(width + 1, width, -1, np.uint8).take(lengths, axis=0, mode="clip")
        characters[lengths == 0, 0] = ord(".")
        characters[lengths > width, -1] = ord("~")  # a truncated cell must not parse as a number
        return characters.view(f"S{width}")[:, 0]

    def get_row(self, row: int) -> list[str]:
        """Return the decoded cells of `row`, without trailing empty cells."""
        start, end = self._separator_offsets[self._row_starts[row : row + 2]]
        return [decode_cell(cell) for cell in self._content[start + 1 : end].rstrip(b",").split(b",")]

    def mark_empty_rows(self) -> Mask:
        """Return a mask of the rows that contain only separators."""
        return np.asarray(np.diff(self._separator_offsets[self._row_starts]) == self.cell_counts)

    def get_first_bytes(self) -> NDArray[np.uint8]:
        """Return each row's first byte, ignoring spaces and quotes."""
        return self._bytes[self._separator_offsets[self._row_starts[:-1]] + 1]

    def has_first_character(self, character: str) -> Mask:
        """Return a mask of the rows that start with `character`, or with a quote followed by it."""
        first_bytes = np.frombuffer(self._source_bytes, np.uint8)[self._line_starts[1:-1]]
        code = character.encode()[0]
        return np.asarray(
            (first_bytes == code) | ((first_bytes == ord('"')) & (self.get_first_bytes() == code))
        )

    def has_match(self, pattern: re.Pattern[bytes]) -> bool:
        """Return whether `pattern` occurs in the comma-separated content."""
        return pattern.search(self._content) is not None

    def get_position(self, row: int, column: int | None = None) -> Position:
        """Return the source position of `row`, or of its cell in `column`."""
        line = self._source_bytes[self._line_starts[row + 1] : self._line_starts[row + 2] - 1].decode()
        offset = 0 if column is None else _find_cell_column(line, self.get_row(row), column)
        return Position(self.file, row + 1, offset, line)


def decode_cell(cell: bytes) -> str:
    """Return the text of `cell`, with escaped separators restored."""
    return cell.translate(_UNESCAPE_SEPARATORS).decode(errors="replace")


def encode_cell(text: str) -> bytes:
    """Return `text` as a cell's bytes, with separators escaped."""
    return text.encode().translate(_ESCAPE_SEPARATORS)


def _encode_lines(text: str) -> bytes:
    """Encode `text` with a newline before and after every line."""
    return b"".join([b"\n", text.encode(errors="replace"), b"" if text.endswith("\n") else b"\n"])


def _find_byte_offsets(content: bytes, targets: bytes) -> Indices:
    """Return the ascending offsets at which `content` has any byte of `targets`."""
    characters = np.frombuffer(content, np.uint8)
    offsets, count = np.empty(sum(map(content.count, targets)), np.int64), 0
    for start in range(0, len(content), _BLOCK_BYTES):
        block = characters[start : start + _BLOCK_BYTES]
        block_offsets = np.flatnonzero(np.any([block == code for code in targets], axis=0))
        offsets[count : count + len(block_offsets)] = block_offsets + start
        count += len(block_offsets)
    return offsets


def _normalise_separators(content: bytes) -> bytes:
    """Return the same lines with one comma between cells, and no quotes or padding."""
    content = content.translate(_CONTROL_TO_TAB)
    if b'"' in content:
        content = _QUOTED_SEPARATORS.sub(
            lambda match: match[1].strip().translate(_ESCAPE_SEPARATORS) or b".", content
        )
        content = content.replace(b'"', b"")
    if _has_semicolons(content):
        content = content.replace(b"\t", b" ").replace(b",", encode_cell(",")).replace(b";", b",")
        return _strip_padding(content).replace(b" ", encode_cell(" "))
    return _strip_padding(content.replace(b"\t", b",")).replace(b" ", b",")


def _has_semicolons(content: bytes) -> bool:
    rows = _NUMERIC_ROW.findall(content, max(0, len(content) - _TAIL_BYTES))
    semicolon_rows = [
        row for row in rows if _SEMICOLON_ROW.match(row) and row.count(b",") <= row.count(b";") + 1
    ]
    return 2 * len(semicolon_rows) > len(rows)


def _strip_padding(content: bytes) -> bytes:
    """Remove spaces around commas and newlines, and collapse each other run of spaces to one."""
    if b" " not in content:
        return content
    blocks, start = [b"\n"], 0
    while start < len(content) - 1:
        end = content.index(b"\n", min(start + _BLOCK_BYTES, len(content) - 1))
        blocks.append(_strip_block_padding(content[start : end + 1])[1:])
        start = end
    return b"".join(blocks)


def _strip_block_padding(content: bytes) -> bytes:
    characters = np.frombuffer(content, np.uint8)
    is_space = characters == ord(" ")
    characters = characters[np.r_[True, ~(is_space[1:] & is_space[:-1])]]
    is_separator = (characters == ord(",")) | (characters == ord("\n"))
    padding = (characters == ord(" ")) & np.r_[False, is_separator[:-2] | is_separator[2:], False]
    return bytes(characters[~padding].data)


def _find_cell_column(line: str, cells: list[str], column: int) -> int:
    """Return the 1-based character column at which a cell starts in `line`; 0 if it has no text."""
    end = 0
    for index, cell in enumerate(cells[: column + 1]):
        start = line.find(cell, end)
        if start < 0:
            break
        if index == column and cell:
            return start + 1
        end = start + len(cell)
    return 0
