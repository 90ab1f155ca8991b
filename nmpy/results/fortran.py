"""Number formatting with Fortran's edit descriptors, and row formatting with NONMEM's FORMAT option."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmpy.common.arrays import Array

Characters = NDArray[np.uint8]  # ASCII codes, shape (field width, value count)

CHUNK_ROWS = 16384  # a column of this length stays in the processor's cache
_DESCRIPTOR = re.compile(r"(?:(\d)P)?,?\d*(ES|[DEFGI])(\d{0,2})(?:\.(\d{1,2}))?(?:E(\d))?", re.IGNORECASE)
_FORMAT_OPTION = re.compile(r"(.)([^:]+)(?::(\d+)(.?)(.?))?")
_ALIASES = {"CSV": "c1PG23.16", "QCSV": "q1PG23.16"}
_DELIMITERS = {"s": " ", "t": "\t", "c": ",", "q": ","}
_MIN_FIELD_WIDTH = 11
_VECTORIZED_DIGIT_LIMIT = 13  # from this many digits, a double does not determine the rounding
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-120, 121)])


@dataclass(frozen=True)
class EditDescriptor:
    """One edit descriptor, such as 1PE11.4. A `width` of 0 selects the minimum width for each value."""

    kind: str  # E, F, G or I
    width: int
    digits: int = 0
    scale: int = 0  # the k of kP
    exponent_digits: int = 2

    def format_value(self, value: float) -> str:
        """Return `value` right-justified, or asterisks if it exceeds `width`."""
        text = self._format_unpadded(float(value) + 0.0)  # the sum drops the sign of a zero
        if 0 < self.width < len(text):
            text = re.sub(r"^(-?)0\.(?=\d)", r"\1.", text)
        return "*" * self.width if 0 < self.width < len(text) else text.rjust(self.width)

    def format_array(self, values: Array) -> Characters:
        """Return `format_value` of each value, shape (width, len(values)). Requires `width` > 0."""
        characters = np.full((self.width, len(values)), ord(" "), np.uint8)
        needs_fallback = np.ones(len(values), bool)
        is_standard = (self.kind, self.scale, self.exponent_digits) == ("E", 1, 2)
        if is_standard and 0 < self.digits < _VECTORIZED_DIGIT_LIMIT and self.width >= self.digits + 7:
            needs_fallback = _fill_scientific(characters[-self.digits - 7 :], values)
        if needs_fallback.any():
            distinct, inverse_indices = np.unique(values[needs_fallback], return_inverse=True)
            text = "".join(map(self.format_value, distinct.tolist())).encode()
            characters[:, needs_fallback] = (
                np.frombuffer(text, np.uint8).reshape(-1, self.width)[inverse_indices].T
            )
        return characters

    def _format_unpadded(self, value: float) -> str:
        if not math.isfinite(value):
            name = "NaN" if math.isnan(value) else "Inf" if 0 < self.width < 9 else "Infinity"
            return "-" * (value < 0) + name
        if self.kind == "I":
            return str(round(value))
        if self.kind == "F":
            return f"{value * 10**self.scale:#.{self.digits}f}"
        if self.kind == "G":
            integer_digits = int(f"{value:.{max(self.digits - 1, 0)}e}".partition("e")[2]) + 1
            if 0 <= integer_digits <= self.digits:
                return f"{value:#.{self.digits - integer_digits}f}" + " " * (self.exponent_digits + 2)
        return self._format_scientific(value)

    def _format_scientific(self, value: float) -> str:
        mantissa, _, power = f"{abs(value):.{max(self.digits - (self.scale == 0), 0)}e}".partition("e")
        digits = mantissa.replace(".", "")
        exponent = f"{int(power) + 1 - self.scale if value else 0:+0{self.exponent_digits + 1}d}"
        number = f"{digits[: self.scale] or 0}.{digits[self.scale :]}"
        # Fortran drops the E before a three-digit exponent; NONMEM keeps it and cuts the last digit.
        if len(exponent) > self.exponent_digits + 1:
            number = number[:-1]
        return f"{'-' * (value < 0)}{number}E{exponent}"


def _fill_scientific(characters: Characters, values: Array) -> NDArray[np.bool_]:
    """Write ±d.dddE±dd into `characters`. Return the mask of the values that need exact rounding."""
    decimals = len(characters) - 7
    magnitude = np.abs(values)
    is_in_range = (magnitude > 1e-98) & (magnitude < 1e98)
    magnitude = np.where(is_in_range, magnitude, 1.0)
    exponent = np.floor(np.log10(magnitude)).astype(np.intp)
    scaled = magnitude * _POWERS_OF_TEN[len(_POWERS_OF_TEN) // 2 + decimals - exponent]
    rounded = np.rint(scaled)
    # `scaled` is off by two roundings at most, which matters only next to a tie or a power of ten.
    is_ambiguous = np.abs(scaled - rounded) > 0.5 - 10.0 ** (decimals - 14)
    is_ambiguous |= (scaled < 10.0**decimals) | (rounded >= 10.0 ** (decimals + 1))
    mantissa = (rounded * is_in_range).astype(np.uint32 if decimals < 9 else np.uint64)
    for position in (*range(decimals + 2, 2, -1), 1):
        quotient = mantissa // 10
        characters[position] = mantissa - quotient * 10 + ord("0")
        mantissa = quotient
    power = np.abs(exponent).astype(np.uint8)
    characters[0] = np.where(values < 0, ord("-"), ord(" "))
    characters[2], characters[-4] = ord("."), ord("E")
    characters[-3] = np.where(exponent < 0, ord("-"), ord("+"))
    characters[-2], characters[-1] = power // 10 + ord("0"), power % 10 + ord("0")
    return np.asarray(is_ambiguous | ~is_in_range & (values != 0))


@cache
def parse_descriptor(text: str) -> EditDescriptor:
    """Parse an edit descriptor, or raise ValueError. As in NONMEM, a repeat count or suffix is ignored."""
    match = _DESCRIPTOR.match(text.strip())
    if not match or (match[2].upper() != "I" and not (match[3] and match[4])):
        raise ValueError(f"{text} is not a number format such as 1PE11.4 or F10.3")
    scale, kind, width, digits, exponent_digits = match.groups("")
    kind = kind.upper()
    return EditDescriptor(
        kind="E" if kind in ("ES", "D") else kind,
        width=int(width or 0),
        digits=int(digits or 0),
        scale=1 if kind == "ES" else int(scale or 0),
        exponent_digits=int(exponent_digits or 2),
    )


def format_number(value: float, descriptor_text: str) -> str:
    """Format `value`; for example, `format_number(0.5, "1PE9.2")` is " 5.00E-01"."""
    return parse_descriptor(descriptor_text).format_value(value)


def format_numbers(values: ArrayLike, descriptor_text: str) -> list[str]:
    """Apply `format_number` to each element of `values`, in row-major order."""
    return [format_number(value, descriptor_text) for value in np.ravel(values).tolist()]


@dataclass(frozen=True)
class DelimitedFormat:
    """A FORMAT option, such as s1PE11.4."""

    number: EditDescriptor
    delimiter: str = " "
    compact: bool = False  # no padding
    quoted: bool = False  # labels that hold a comma
    line_length: int = 0  # 0 never wraps
    wrap: str = "\n"  # with the continuation marks on either side

    @property
    def width(self) -> int:
        return max(self.number.width, _MIN_FIELD_WIDTH)

    def format_labels(self, names: Iterable[str]) -> str:
        """Return the label line for `names`, without a final newline."""
        return self.format_line(
            f'"{name}"' if self.quoted and "," in name else name for name in names
        ).rstrip(" ")

    def format_cell(self, value: float) -> str:
        """Format `value`, in scientific notation if it exceeds the field width."""
        text = self.number.format_value(value)
        if text.startswith("*") or len(text) > self.width:
            return EditDescriptor("E", self.width, min(self.width - 7, 16), 1).format_value(value)
        return text

    def format_line(self, cells: Iterable[str]) -> str:
        """Join formatted `cells` into one row, without a final newline."""
        padded = [cell.strip() if self.compact else cell.ljust(self.width) for cell in cells]
        return "".join(self._get_separator(index) + cell for index, cell in enumerate(padded))

    def format_rows(
        self, columns: Sequence[Array], overrides: Sequence[EditDescriptor | None] = ()
    ) -> Iterator[bytes]:
        """Yield lines in chunks of CHUNK_ROWS rows. `overrides` has a descriptor or None per column."""
        column_formats = [
            replace(self, number=override or self.number) for override in overrides or [None] * len(columns)
        ]
        for start in range(0, len(columns[0]), CHUNK_ROWS):
            parts: list[Characters | str] = []
            for index, (column_format, column) in enumerate(zip(column_formats, columns, strict=True)):
                parts += [
                    self._get_separator(index),
                    column_format._format_column(column[start : start + CHUNK_ROWS]),
                ]
                if index < len(columns) - 1:
                    parts.append(" " * (self.width - len(parts[-1])))
            text = join_characters(parts)
            yield text.replace(b" ", b"") if self.compact else text

    def _get_separator(self, index: int) -> str:
        if index == 0:
            return "" if self.compact else " "
        wraps = self.line_length and index % max(1, (self.line_length - 1) // (self.width + 1)) == 0
        return self.delimiter + self.wrap if wraps else self.delimiter

    def _format_column(self, values: Array) -> Characters:
        characters = self.number.format_array(values) if self.number.width else None
        if characters is None or (characters[0] == ord("*")).any():
            text = "".join([self.format_cell(value).ljust(self.width) for value in values.tolist()])
            return np.frombuffer(text.encode(), np.uint8).reshape(len(values), -1).T
        return characters


def join_characters(parts: Sequence[Characters | str]) -> bytes:
    """Concatenate formatted columns and constant strings into newline-terminated lines."""
    blocks = [
        np.frombuffer(part.encode(), np.uint8)[:, None] if isinstance(part, str) else part
        for part in (*parts, "\n")
    ]
    count = max(block.shape[1] for block in blocks)
    return np.concatenate([np.broadcast_to(block, (len(block), count)) for block in blocks]).T.tobytes()


@cache
def parse_delimited_format(text: str) -> DelimitedFormat:
    """Parse a FORMAT option: delimiter, descriptor, optional `:length` and continuation characters.

    Raises ValueError if `text` is invalid.
    """
    match = _FORMAT_OPTION.fullmatch(_ALIASES.get(text.upper(), text))
    if not match or (match[1].isalnum() and match[1].lower() not in _DELIMITERS):
        raise ValueError(f"{text} does not start with a delimiter (s, t, c, q or a comma), as s1PE11.4 does")
    delimiter_code, descriptor_text, length, *continuation = match.groups("")
    end, start = (" " if character.lower() == "s" else character for character in continuation)
    return DelimitedFormat(
        number=parse_descriptor(descriptor_text),
        delimiter=_DELIMITERS.get(delimiter_code.lower(), delimiter_code),
        compact=delimiter_code in "cCqQ",
        quoted=delimiter_code in "qQ",
        line_length=int(length or 0),
        wrap=f"{end}\n{start}",
    )
