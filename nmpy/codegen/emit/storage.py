"""Assigns each symbol a location in a KernelFrame, and formats the Cython expressions that access it."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from nmpy.codegen import names
from nmpy.codegen.names import (
    DADT,
    DOSE_ITEM_PREFIX,
    JACOBIAN,
    MU_VALUES,
    RESERVED_DUALS,
    ArrayShapes,
    is_private,
)
from nmpy.engine.core.layout import VariableSlot
from nmpy.model.ir.nodes import Expression, Symbol, SymbolKind
from nmpy.model.ir.tree import get_cell, get_constant_indices, has_computed_index

_PARAMETER_FIELDS = {
    SymbolKind.THETA: "theta",
    SymbolKind.EPS: "eps",
    SymbolKind.OMEGA: "omega",
    SymbolKind.SIGMA: "sigma",
}
_MATRIX_WIDTHS = {SymbolKind.OMEGA: "frame.eta_count", SymbolKind.SIGMA: "frame.eps_count"}
_DUAL_FIELDS = {SymbolKind.ETA: "eta", SymbolKind.AMOUNT: "amounts"}
_RESERVED_ARRAYS = {"MIXP": "P", "MPAST": "MTIME", "MNEXT": "MTIME"}  # sized like that variable
_FLAGS = {
    names.INPUTS_CHANGED: "frame.inputs_changed",
    names.REPORTING: "frame.is_reporting",
    names.RANDOM_VALUE: "variate",
}


class FrameLocation(NamedTuple):
    """`pointer` is a KernelFrame field. `offset` is source text, in units of duals if `is_dual`."""

    pointer: str
    offset: str
    is_dual: bool = False

    def format_value(self) -> str:
        if self.is_dual and self.offset != "0":
            return f"{self.pointer}[{self.offset} * stride]"
        return f"{self.pointer}[{self.offset}]"

    def format_tangent(self) -> str:
        pointer = "frame.theta_duals" if self.pointer == "theta" else self.pointer
        return f"{pointer}[{self.offset} * stride + tangent_index]"


class FrameStorage:
    """Allocates slots in order of first request. The variables in `duals` get tangents."""

    def __init__(
        self, arrays: ArrayShapes, columns: Sequence[str], theta_count: int, duals: Iterable[Symbol]
    ) -> None:
        self._arrays = arrays
        self._columns = columns
        self._theta_count = theta_count
        self._duals = frozenset(map(self._get_slot_key, duals))
        self._slots: dict[Symbol, VariableSlot] = {}
        self._counts = {True: 0, False: 0}  # keyed by is_dual

    @property
    def dual_count(self) -> int:
        return self._counts[True]

    @property
    def scalar_count(self) -> int:
        return self._counts[False]

    def allocate_slot(self, variable: Symbol) -> VariableSlot:
        """Return the slot of `variable`, or of its array, and allocate it on the first request."""
        key = self._get_slot_key(variable)
        if key not in self._slots:
            is_dual = key in self._duals
            shape = () if key.indices else self._arrays.get_shape(key.name)
            self._slots[key] = VariableSlot(is_dual, self._counts[is_dual], shape)
            self._counts[is_dual] += math.prod(shape)
        return self._slots[key]

    def list_element_slots(self, variable: Symbol) -> list[VariableSlot]:
        """Return a slot for each scalar element of the cell `variable`."""
        slot = self.allocate_slot(variable)
        if variable.indices:
            return [VariableSlot(slot.is_dual, slot.index + _compute_flat_offset(variable, slot.shape))]
        return [VariableSlot(slot.is_dual, slot.index + offset) for offset in range(math.prod(slot.shape))]

    def format_field(self, symbol: Symbol) -> str | None:
        """Return the source text of a reserved scalar, or None if `symbol` is accessed through a pointer."""
        if symbol.kind is not SymbolKind.RESERVED or symbol.indices:
            return None
        if symbol.name in RESERVED_DUALS or symbol.name.startswith(DOSE_ITEM_PREFIX):
            return None
        return _FLAGS.get(symbol) or f"frame.{symbol.name.lower()}"

    def locate_symbol(
        self, symbol: Symbol, print_index: Callable[[Expression], str], with_tangents: bool
    ) -> FrameLocation:
        """Return the location of `symbol`. `print_index` prints a computed subscript."""
        if symbol.kind is SymbolKind.DATA and symbol.indices:
            index = _format_checked_offset(symbol, ("frame.observation_count",), print_index)
            start = f"<Py_ssize_t>frame.observation_records[{index}] * {len(self._columns)}"
            return FrameLocation("all_data", f"{start} + {self._columns.index(symbol.name)}")
        if symbol.kind is SymbolKind.DATA:
            return FrameLocation("data", str(self._columns.index(symbol.name)))
        if symbol.kind in _MATRIX_WIDTHS:
            width = _MATRIX_WIDTHS[symbol.kind]
            return FrameLocation(
                _PARAMETER_FIELDS[symbol.kind], _format_checked_offset(symbol, (width, width), print_index)
            )
        if symbol.kind is SymbolKind.RESERVED:
            return self._locate_reserved(symbol, print_index)
        if symbol.kind is not SymbolKind.VARIABLE:
            pointer = (_PARAMETER_FIELDS | _DUAL_FIELDS)[symbol.kind]
            return FrameLocation(
                pointer,
                _format_offset(symbol, (self._theta_count,), print_index),
                symbol.kind in _DUAL_FIELDS,
            )
        if pointer := {DADT: "rates", JACOBIAN: "jacobian", MU_VALUES: "mu_values"}.get(symbol.name, ""):
            return FrameLocation(
                pointer, str(get_constant_indices(symbol)[0] - 1), with_tangents or symbol.name == DADT
            )
        slot = self.allocate_slot(symbol)
        offset = (
            _format_offset(symbol, slot.shape, print_index, slot.index) if slot.shape else str(slot.index)
        )
        return FrameLocation("duals" if slot.is_dual else "scalars", offset, slot.is_dual)

    def _locate_reserved(self, symbol: Symbol, print_index: Callable[[Expression], str]) -> FrameLocation:
        if symbol.name in RESERVED_DUALS:
            return FrameLocation(RESERVED_DUALS[symbol.name], "0", is_dual=True)
        if symbol.name in _RESERVED_ARRAYS:
            shape = self._arrays.get_shape(_RESERVED_ARRAYS[symbol.name])
            return FrameLocation(symbol.name.lower(), _format_offset(symbol, shape, print_index))
        return FrameLocation(
            "dose_data", str(self._columns.index(symbol.name.removeprefix(DOSE_ITEM_PREFIX)))
        )

    @staticmethod
    def _get_slot_key(variable: Symbol) -> Symbol:
        return get_cell(variable) if is_private(variable) else Symbol(variable.kind, variable.name)


def _compute_flat_offset(symbol: Symbol, shape: tuple[int, ...]) -> int:
    offset = 0
    for index, size in zip(get_constant_indices(symbol), shape, strict=True):
        offset = offset * size + index - 1
    return offset


def _format_offset(
    symbol: Symbol, shape: tuple[int, ...], print_index: Callable[[Expression], str], base_offset: int = 0
) -> str:
    if has_computed_index(symbol):
        return f"({base_offset} + {_format_checked_offset(symbol, shape, print_index)})"
    return str(base_offset + _compute_flat_offset(symbol, shape))


def _format_checked_offset(
    symbol: Symbol, shape: Sequence[int | str], print_index: Callable[[Expression], str]
) -> str:
    offset = ""
    for index, size in zip(symbol.indices, shape, strict=True):
        checked = f"map_index({print_index(index)}, {size}, &err)"
        offset = f"({offset} * {size} + {checked})" if offset else checked
    return offset
