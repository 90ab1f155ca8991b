"""$THETA: initial estimates and bounds."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from nmpy.control import option_tables
from nmpy.control.estimates import EntryKind, EstimateEntry, check_parameter_count, read_entries
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.records import ControlRecord
from nmpy.model.parameters import ParameterDeclarations, Theta
from nmpy.model.records.comment_labels import extract_comment_labels

_INFINITE_BOUND = 1_000_000  # NONMEM's representation of infinity


@dataclass
class _ThetaSpec:
    """A parsed THETA before validation. `initial` is None for (lower,,upper)."""

    entry: EstimateEntry
    lower: float
    initial: float | None
    upper: float
    fixed: bool = False
    name: EstimateEntry | None = None


def read_thetas(records: Sequence[ControlRecord]) -> ParameterDeclarations[Theta]:
    """Return the THETAs of `records`, in order. Raises InputError for invalid estimates or bounds."""
    errors = ErrorCollector()
    specs: list[_ThetaSpec] = []
    for record in records:
        with errors.collect_errors():
            specs += _parse_entries(read_entries(record, option_tables.THETA))
        check_parameter_count(len(specs), "THETA", record.position)
    thetas = []
    for value, label in zip(
        specs, extract_comment_labels([value.entry.last_line for value in specs]), strict=True
    ):
        with errors.collect_errors():
            thetas.append(_build_theta(value, value.name.text if value.name else label))
    errors.raise_errors()
    omitted_positions = tuple(value.entry.position for value in specs if value.initial is None)
    return ParameterDeclarations(
        tuple(thetas), map_names_to_numbers([value.name for value in specs]), omitted_positions
    )


def map_names_to_numbers(names: Sequence[EstimateEntry | None]) -> dict[str, int]:
    """Map each name to its parameter's 1-based number. Raises InputError for a duplicate name."""
    numbered: dict[str, int] = {}
    for number, name in enumerate(names, start=1):
        if name and numbered.setdefault(name.text, number) != number:
            raise make_input_error(f"two parameters are called {name.text}", name.position)
    return numbered


def _parse_entries(entries: Sequence[EstimateEntry]) -> list[_ThetaSpec]:
    values: list[_ThetaSpec] = []
    last_values: list[_ThetaSpec] = []
    names: deque[EstimateEntry] = deque()
    for entry in entries:
        if entry.kind in (EntryKind.NUMBER, EntryKind.GROUP):
            last_values = [replace(value) for value in _expand_entry(entry)]
            for value in last_values:
                value.name = names.popleft() if names else None
            values += last_values
            check_parameter_count(len(values), "THETA", entry.position)
        elif entry.kind is EntryKind.NAME or entry.text == "NAMES":
            names += entry.children or [entry]
        elif entry.text == "FIXED":
            if not last_values:
                raise make_input_error("FIXED must follow the estimate that it fixes", entry.position)
            for value in last_values:
                value.fixed = True
    if names:
        raise make_input_error(f"{names[0].text} has no initial estimate", names[0].position)
    return values


def _expand_entry(entry: EstimateEntry) -> list[_ThetaSpec]:
    if entry.kind is EntryKind.NUMBER:
        return [_ThetaSpec(entry, -math.inf, entry.number, math.inf)]
    if any(child.kind is EntryKind.GROUP for child in entry.children):
        values = _parse_entries(entry.children)
        check_parameter_count(len(values) * entry.repeat_count, "THETA", entry.position)
        return values * entry.repeat_count
    fixed = any(child.text == "FIXED" for child in entry.children)
    return [_ThetaSpec(entry, *_parse_bounds(entry), fixed)] * entry.repeat_count


def _parse_bounds(group: EstimateEntry) -> tuple[float, float | None, float]:
    """Return the lower bound, initial estimate and upper bound of a parenthesised group."""
    children = [child for child in group.children if child.kind is not EntryKind.OPTION]
    numbers = [child.number for child in children if child.kind is EntryKind.NUMBER]
    has_gap = any(left.text == right.text == "," for left, right in pairwise(group.children))
    match numbers:
        case [lower, upper] if has_gap:
            return lower, None, upper
        case [initial] if not has_gap:
            return -math.inf, initial, math.inf
        case [initial, upper] if group.children[0].kind is EntryKind.COMMA:
            return -math.inf, initial, upper
        case [lower, initial]:
            return lower, initial, math.inf
        case [lower, initial, upper]:
            return lower, initial, upper
    hint = "Write (initial), (lower,initial), (lower,initial,upper) or (lower,,upper)."
    raise make_input_error("these parentheses do not describe one THETA", group.position, hint)


def _build_theta(value: _ThetaSpec, label: str) -> Theta:
    position = value.entry.position
    lower = -math.inf if value.lower == -_INFINITE_BOUND else value.lower
    upper = math.inf if value.upper == _INFINITE_BOUND else value.upper
    initial = (lower + upper) / 2 if value.initial is None else value.initial
    fixed = value.fixed or lower == initial == upper
    if not math.isfinite(initial) or (value.fixed and value.initial is None):
        raise make_input_error("this THETA needs a finite initial estimate", position)
    if not lower <= initial <= upper:
        message = f"the initial estimate {initial:g} is outside its bounds, {lower:g} and {upper:g}"
        raise make_input_error(message, position, "The order is (lower,initial,upper).")
    if initial in (lower, upper) and not fixed:
        raise make_input_error(
            f"the initial estimate {initial:g} is on its bound", position, "Move it inside, or add FIX."
        )
    return Theta(initial, lower, upper, fixed, label, position)
