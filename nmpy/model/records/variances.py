"""$OMEGA and $SIGMA: blocks of variances and covariances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nmpy.common.errors import Diagnostic, Position
from nmpy.control import numbers, option_tables
from nmpy.control.estimates import (
    MAX_PARAMETERS,
    EntryKind,
    EstimateEntry,
    check_parameter_count,
    read_entries,
)
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import make_unsupported_error
from nmpy.control.records import ControlRecord, RecordLine
from nmpy.model.parameters import Matrix, ParameterDeclarations, VarianceBlock
from nmpy.model.records.comment_labels import extract_comment_labels
from nmpy.model.records.thetas import map_names_to_numbers

DEFAULT_VARIANCE = 0.1
_DEFAULT_COVARIANCE = 0.01
# Relative diagonal increments that compensate for rounded input. NONMEM adds the first to a singular block.
_DIAGONAL_SHIFTS = (1.1e-6, 1.1e-5, 1.1e-4, 1.1e-3)
_MAX_VARIANCE = 1e100
_CONFLICTS = (
    ("VARIANCE", "STANDARD"),
    ("COVARIANCE", "CORRELATION"),
    ("CHOLESKY", "STANDARD"),
    ("CHOLESKY", "CORRELATION"),
)
_RECORD_LEVEL_OPTIONS = ("BLOCK", "DIAGONAL", "SAME", "VALUES", "NAMES")


@dataclass
class _Element:
    number: float
    position: Position
    line: RecordLine
    options: set[str] = field(default_factory=set)
    name: EstimateEntry | None = None


def read_variances(records: Sequence[ControlRecord]) -> ParameterDeclarations[VarianceBlock]:
    """Return the diagonal blocks of `records`, as covariances. Raises InputError for an invalid block."""
    errors = ErrorCollector()
    matrix = _MatrixBuilder()
    for record in records:
        with errors.collect_errors():
            entries = read_entries(record, option_tables.VARIANCE)
            if not errors or all(entry.text != "SAME" for entry in entries):  # it may repeat an invalid block
                matrix.add_record(record, entries)
        check_parameter_count(len(matrix.names), "random effect", record.position)
    errors.raise_errors()
    return matrix.build_declarations()


def convert_to_matrix(array: NDArray[np.float64]) -> Matrix:
    """Return a 2-D array as an immutable tuple of rows."""
    return tuple(map(tuple, array.tolist()))


class _MatrixBuilder:
    """Accumulates blocks, with the name and source line of each row."""

    def __init__(self) -> None:
        self.blocks: list[VarianceBlock] = []
        self.names: list[EstimateEntry | None] = []
        self.lines: list[RecordLine] = []
        self.omitted_positions: list[Position] = []
        self.notices: list[Diagnostic] = []

    def add_record(self, record: ControlRecord, entries: list[EstimateEntry]) -> None:
        entries = _apply_scales(entries)
        shape = _collect_shape_options(entries)
        leading, elements = _parse_elements([entry for entry in entries if entry not in shape.values()])
        start = len(self.names)
        if "SAME" in shape:
            self._add_same(shape, elements, leading)
        elif "BLOCK" in shape:
            self._add_block(shape, elements, leading, record.position)
        else:
            self._add_diagonal(shape, elements, leading, record.position)
        if names := shape.get("NAMES"):
            if len(names.children) != len(self.names) - start:
                raise make_input_error(
                    f"NAMES needs one name for each row: {len(self.names) - start} in all", names.position
                )
            self.names[start:] = names.children

    def build_declarations(self) -> ParameterDeclarations[VarianceBlock]:
        comments = extract_comment_labels(self.lines, of_variances=True)
        labels = tuple(name.text if name else text for name, text in zip(self.names, comments, strict=True))
        blocks = tuple(
            replace(block, labels=labels[block.start : block.start + block.size]) for block in self.blocks
        )
        return ParameterDeclarations(
            blocks, map_names_to_numbers(self.names), tuple(self.omitted_positions), tuple(self.notices)
        )

    def _add_same(self, shape: dict[str, EstimateEntry], elements: list[_Element], options: set[str]) -> None:
        same = shape["SAME"]
        if elements or "VALUES" in shape:
            raise make_input_error("a SAME block takes no values", same.position)
        if not self.blocks:
            raise make_input_error("SAME has no block before it to repeat", same.position)
        last = self.blocks[-1]
        if "BLOCK" in shape and shape["BLOCK"].children and _parse_size(shape["BLOCK"]) != last.size:
            raise make_input_error(
                f"the block before this SAME is of size {last.size}", shape["BLOCK"].position
            )
        if "FIXED" in options and not last.fixed:
            raise make_input_error(
                "a SAME block cannot be fixed alone", same.position, "Fix the block that it repeats."
            )
        for _ in range(_parse_size(same) if same.children else 1):
            self.blocks.append(replace(last, start=len(self.names), same=True, position=same.position))
            self.names += [None] * last.size
            self.lines += [same.last_line] * last.size

    def _add_diagonal(
        self, shape: dict[str, EstimateEntry], elements: list[_Element], leading: set[str], position: Position
    ) -> None:
        if "VALUES" in shape:
            raise make_input_error("VALUES needs BLOCK", shape["VALUES"].position)
        if leading - {"VARIANCE"} and len(elements) > 1:
            raise make_input_error(
                f"without BLOCK, {min(leading)} must follow each value that it is for", position
            )
        if diagonal := shape.get("DIAGONAL"):
            size = _parse_size(diagonal)
            elements = elements or [self._make_default_element(DEFAULT_VARIANCE, diagonal)] * size
            if len(elements) != size:
                raise make_input_error(
                    f"DIAGONAL({size}) needs {size} values, not {len(elements)}", diagonal.position
                )
        check_parameter_count(len(elements), "random effect", position)
        for element in elements:
            self._append_block([element], leading | element.options, element.position)

    def _add_block(
        self, shape: dict[str, EstimateEntry], elements: list[_Element], leading: set[str], position: Position
    ) -> None:
        block = shape["BLOCK"]
        size = _parse_size(block)
        if values := shape.get("VALUES"):
            if elements or len(values.children) != 2:
                raise make_input_error("VALUES(variance,covariance) gives the whole block", values.position)
            elements = _fill_triangle(size, *(_parse_element(child) for child in values.children))
        elif not elements:
            elements = _fill_triangle(
                size,
                self._make_default_element(DEFAULT_VARIANCE, block),
                self._make_default_element(_DEFAULT_COVARIANCE, block),
            )
        if len(elements) != _count_triangle_elements(size):
            message = f"BLOCK({size}) needs {_count_triangle_elements(size)} values, not {len(elements)}"
            raise make_input_error(message, block.position, "Give the lower triangle, row by row.")
        self._append_block(elements, leading.union(*(element.options for element in elements)), position)

    def _make_default_element(self, number: float, entry: EstimateEntry) -> _Element:
        self.omitted_positions.append(entry.position)
        return _Element(number, entry.position, entry.last_line)

    def _append_block(self, elements: list[_Element], options: set[str], position: Position) -> None:
        matrix = _build_covariance_matrix([element.number for element in elements], options, position)
        fixed = "FIXED" in options
        if matrix.any() and not _is_positive_definite(matrix):
            matrix = self._make_positive_definite(matrix, position)
        elif not matrix.any() and not fixed:
            raise make_input_error("a variance of 0 must be fixed", position, "Write 0 FIX.")
        self.blocks.append(
            VarianceBlock(len(self.names), convert_to_matrix(matrix), fixed, position=position)
        )
        for row in range(len(matrix)):
            self.names.append(elements[_count_triangle_elements(row)].name)
            self.lines.append(elements[_count_triangle_elements(row + 1) - 1].line)

    def _make_positive_definite(self, matrix: NDArray[np.float64], position: Position) -> NDArray[np.float64]:
        for shift in _DIAGONAL_SHIFTS:
            if _is_positive_definite(shifted := matrix + shift * np.diag(np.diag(matrix))):
                message = (
                    f"this block's variances are raised by {100 * shift:g}% to make it positive definite"
                )
                self.notices.append(Diagnostic(message, position))
                return np.asarray(shifted)
        hint = "Give the lower triangle, row by row. Smaller covariances help."
        raise make_input_error("this block is not positive definite", position, hint)


def get_scale_factors(entries: Sequence[EstimateEntry]) -> list[float]:
    """Return, per entry of a record, the factor of the latest SCALE(x). Raises InputError if x is invalid."""
    factors, factor = [], 1.0
    for entry in entries:
        if _is_scale(entry):
            if len(entry.children) != 1:
                raise make_input_error(
                    "SCALE needs one factor in parentheses", entry.position, "Write SCALE(2)."
                )
            factor = numbers.parse_real(entry.children[0].text, entry.children[0].position, "SCALE")
            if factor <= 0:
                raise make_input_error(
                    f"the factor of SCALE must be positive, not {factor:g}", entry.position
                )
        factors.append(factor)
    return factors


def _is_scale(entry: EstimateEntry) -> bool:
    return entry.kind is EntryKind.OPTION and entry.text == "SCALE"


def _apply_scales(entries: list[EstimateEntry]) -> list[EstimateEntry]:
    """Return the entries without SCALE, with each value multiplied by its factor."""
    scaled = [
        _scale_entry(*pair)
        for pair in zip(entries, get_scale_factors(entries), strict=True)
        if not _is_scale(pair[0])
    ]
    scale = next(filter(_is_scale, entries), None)
    if scale and any(
        option.kind is EntryKind.OPTION and option.text == "CORRELATION"
        for entry in entries
        for option in (entry, *entry.children)
    ):
        raise make_unsupported_error(
            "SCALE together with CORRELATION", scale.position, "Write the scaled values."
        )
    return scaled


def _scale_entry(entry: EstimateEntry, factor: float) -> EstimateEntry:
    if _is_scale(entry):
        raise make_input_error(
            "SCALE cannot be inside parentheses", entry.position, "Write SCALE(2) (0.1 FIX)."
        )
    if entry.kind is EntryKind.GROUP:
        return replace(entry, children=tuple(_scale_entry(child, factor) for child in entry.children))
    if entry.kind is EntryKind.OPTION and entry.text == "VALUES":
        return replace(entry, children=tuple(_scale_number(child, factor) for child in entry.children))
    return _scale_number(entry, factor) if entry.kind is EntryKind.NUMBER else entry


def _scale_number(entry: EstimateEntry, factor: float) -> EstimateEntry:
    return replace(entry, text=repr(factor * _parse_element(entry).number))


def _collect_shape_options(entries: list[EstimateEntry]) -> dict[str, EstimateEntry]:
    shape: dict[str, EstimateEntry] = {}
    for entry in entries:
        if entry.kind is EntryKind.OPTION and entry.text in _RECORD_LEVEL_OPTIONS:
            shape.setdefault(entry.text, entry)
    if "BLOCK" in shape and "DIAGONAL" in shape:
        del shape["DIAGONAL"]
    return shape


def _parse_size(option: EstimateEntry) -> int:
    if len(option.children) != 1:
        raise make_input_error(
            f"{option.text} needs its size in parentheses", option.position, f"Write {option.text}(2)."
        )
    return numbers.parse_integer(
        option.children[0].text, option.children[0].position, option.text, 1, MAX_PARAMETERS
    )


def _count_triangle_elements(size: int) -> int:
    return size * (size + 1) // 2


def _parse_element(entry: EstimateEntry) -> _Element:
    return _Element(
        numbers.parse_real(entry.text, entry.position, "a variance"), entry.position, entry.last_line
    )


def _fill_triangle(size: int, variance: _Element, covariance: _Element) -> list[_Element]:
    return [element for row in range(size) for element in [covariance] * row + [variance]]


def _parse_elements(entries: Sequence[EstimateEntry]) -> tuple[set[str], list[_Element]]:
    """Return the options before the first value, and the values, each with the options that follow it."""
    leading: set[str] = set()
    elements: list[_Element] = []
    last_elements: list[_Element] = []
    name = None
    for entry in entries:
        if entry.kind is EntryKind.NAME:
            name = entry
        elif entry.kind is EntryKind.OPTION:
            if entry.text in _RECORD_LEVEL_OPTIONS:
                raise make_input_error(
                    f"{entry.text} is not expected here", entry.position, "Give each block its own record."
                )
            for options in [element.options for element in last_elements] or [leading]:
                options.add(entry.text)
        elif entry.kind is not EntryKind.COMMA:
            last_elements = (
                [_parse_element(entry)]
                if entry.kind is EntryKind.NUMBER
                else _parse_group(entry, len(elements))
            )
            last_elements[0].name, name = name, None
            elements += last_elements
    if name:
        raise make_input_error(f"{name.text} has no initial estimate", name.position)
    return leading, elements


def _parse_group(group: EstimateEntry, preceding_count: int) -> list[_Element]:
    leading, elements = _parse_elements(group.children)
    if not elements:
        raise make_input_error("these parentheses hold no value", group.position)
    if preceding_count + len(elements) * group.repeat_count > _count_triangle_elements(MAX_PARAMETERS):
        raise make_input_error("this record has more values than the largest block", group.position)
    elements[0].options |= leading
    return [replace(element, options=set(element.options)) for element in elements * group.repeat_count]


def _build_covariance_matrix(
    triangle: list[float], options: set[str], position: Position
) -> NDArray[np.float64]:
    size = math.isqrt(2 * len(triangle))
    lower = np.zeros((size, size))
    lower[np.tril_indices(size)] = triangle
    for option, conflicting_option in _CONFLICTS:
        if option in options and conflicting_option in options:
            raise make_input_error(f"{option} and {conflicting_option} cannot be used together", position)
    if abs(lower).max() > _MAX_VARIANCE:
        raise make_input_error(f"a variance is at most {_MAX_VARIANCE:g}", position)
    if "CHOLESKY" in options:
        return lower @ lower.T
    diagonal = np.diag(lower)
    if diagonal.min() < 0:
        raise make_input_error("a variance or standard deviation cannot be negative", position)
    variances = diagonal**2 if "STANDARD" in options else diagonal
    below = np.tril(lower, -1)
    if "CORRELATION" in options:
        below *= np.outer(np.sqrt(variances), np.sqrt(variances))
    return below + below.T + np.diag(variances)


def _is_positive_definite(matrix: NDArray[np.float64]) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True
