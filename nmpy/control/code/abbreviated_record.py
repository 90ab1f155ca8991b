"""Reads $ABBREVIATED: replacements, declarations and options of abbreviated code."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nmpy.common.errors import Position
from nmpy.control.code.record_options import ABBREVIATED_OPTIONS, MAX_ARRAY_SIZE
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import find_option, parse_option_terms
from nmpy.control.records import ControlRecord
from nmpy.control.terms import RecordTerm, split_terms

MAX_REPLACEMENTS = 2000

# The constants of $SIZES that a dimension may name.
_DEFAULT_SIZES = {"NO": 1000, "LTH": 100, "LVR": 30, "PC": 30, "PCT": 30, "PD": 50, "PG": 80, "MMX": 10}
_NAME = re.compile(r"[A-Z][A-Z0-9_]*")
_ELEMENTS = re.compile(r"(\w+)\(([^()]*)\)")
_SERIES = re.compile(r"([0-9]{1,4})(?:(?:TO|:)([0-9]{1,4})(?:BY([-+]?[1-9][0-9]{0,3}))?)?")
_SELECTABLE = ("THETA", "ETA", "EPS")


@dataclass(frozen=True)
class VariableDeclaration:
    """One name of DECLARE. `shape` is () for a scalar."""

    shape: tuple[int, ...]
    is_integer: bool


@dataclass(frozen=True)
class ParameterSelection:
    """REPLACE ETA(OCC_CL)=ETA(5,7): the data item is a 1-based index into `numbers`, where 0 means none."""

    numbers: tuple[int, ...]
    position: Position


@dataclass
class Abbreviations:
    """The combined contents of a problem's $ABBREVIATED records."""

    sizes: Mapping[str, int]
    replacements: dict[str, str] = field(default_factory=dict)  # in order; upper case and without whitespace
    selections: dict[tuple[str, str], ParameterSelection] = field(default_factory=dict)  # by (ETA, OCC_CL)
    declarations: dict[str, VariableDeclaration] = field(default_factory=dict)
    protect: bool = False
    common_size: int = 0  # COMRES
    saved_common_size: int = 0  # COMSAV; -1 saves no variable at all


def read_abbreviations(
    records: Sequence[ControlRecord], sizes: Mapping[str, int], errors: ErrorCollector
) -> Abbreviations:
    """Read `records`, given the $SIZES constants `sizes`. Input errors are added to `errors`."""
    abbreviations = Abbreviations(
        {name: max(size, sizes.get(name, 0)) for name, size in _DEFAULT_SIZES.items()}
    )
    for record in records:
        with errors.collect_errors():
            _read_record(deque(split_terms(record)), abbreviations, errors)
    return abbreviations


def _read_record(remaining: deque[RecordTerm], abbreviations: Abbreviations, errors: ErrorCollector) -> None:
    others = []
    while remaining:
        term = remaining.popleft()
        option = find_option(term.word, ABBREVIATED_OPTIONS)
        if option and option.name == "REPLACE":
            _read_replacement(term.position, remaining, abbreviations)
        elif option and option.name == "DECLARE":
            _read_declarations(remaining, abbreviations)
        else:
            others.append(term)
    for parsed in parse_option_terms("ABBREVIATED", others, ABBREVIATED_OPTIONS, errors):
        if parsed.name == "PROTECT":
            abbreviations.protect = True
        elif parsed.name == "COMRES":
            abbreviations.common_size = int(parsed.number)
        elif parsed.name == "COMSAV":
            abbreviations.saved_common_size = int(parsed.number)


def _read_replacement(position: Position, remaining: deque[RecordTerm], abbreviations: Abbreviations) -> None:
    old = _pop_replacement_operand(remaining)
    new = _pop_replacement_operand(remaining) if remaining and remaining.popleft().text == "=" else ""
    if not old or not new:
        raise make_input_error("REPLACE needs old=new", position, "For example: REPLACE ETA(CL)=ETA(1)")
    left, right = _ELEMENTS.fullmatch(old), _ELEMENTS.fullmatch(new)
    names = left[2].split(",") if left else []
    numbers = _parse_number_series(right[2]) if right and re.search(",|:|TO", right[2]) else None
    if left and right and numbers and len(names) > 1 and all(map(_NAME.fullmatch, names)):
        if len(names) != len(numbers):
            raise make_input_error(f"REPLACE has {len(names)} names for {len(numbers)} numbers", position)
        for name, number in zip(names, numbers, strict=True):
            abbreviations.replacements[f"{left[1]}({name})"] = f"{right[1]}({number})"
    elif left and right and numbers and left[1] == right[1] in _SELECTABLE:
        abbreviations.selections[left[1], left[2]] = ParameterSelection(numbers, position)
    else:
        abbreviations.replacements.setdefault(old, new)
    if len(abbreviations.replacements) > MAX_REPLACEMENTS:
        abbreviations.replacements.clear()
        raise make_input_error(f"there are more than {MAX_REPLACEMENTS} replacements", position)


def _pop_replacement_operand(remaining: deque[RecordTerm]) -> str:
    """Pop the terms up to the next space, comma or =. A space before a parenthesis is ignored."""
    terms: list[RecordTerm] = []
    while remaining and remaining[0].text not in ("=", ","):
        if terms and remaining[0].start != terms[-1].end and remaining[0].children is None:
            break
        terms.append(remaining.popleft())
    return "".join("".join(term.unquoted for term in terms).upper().split())


def _parse_number_series(text: str) -> tuple[int, ...] | None:
    """Return the numbers of a list such as ,4TO13BY3,25 or None if `text` is not such a list."""
    numbers: list[int] = []
    for part in filter(None, text.split(",")):
        match = _SERIES.fullmatch(part)
        if not match or len(numbers) > MAX_REPLACEMENTS:
            return None
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        low, high = sorted((first, last))
        descending = step < 0 or last < first
        numbers += range(high, low - 1, -abs(step)) if descending else range(low, high + 1, step)
    return tuple(numbers)


def _read_declarations(remaining: deque[RecordTerm], abbreviations: Abbreviations) -> None:
    """Read all of `remaining`. A type keyword applies only to the next name."""
    is_integer = False
    while remaining:
        term = remaining.popleft()
        if term.word in ("INTEGER", "DOWHILE"):
            is_integer = True
        elif term.word not in (",", "REAL", "DECLARE"):
            if not _NAME.fullmatch(term.word):
                raise make_input_error(
                    f"DECLARE needs the name of a variable, not {term.text}", term.position
                )
            shape = (
                _parse_shape(remaining.popleft(), abbreviations.sizes)
                if remaining and remaining[0].children is not None
                else ()
            )
            abbreviations.declarations[term.word] = VariableDeclaration(shape, is_integer)
            is_integer = False


def _parse_shape(group: RecordTerm, sizes: Mapping[str, int]) -> tuple[int, ...]:
    shape = tuple(_evaluate_dimension(text, sizes) for text in "".join(group.word[1:-1].split()).split(","))
    if len(shape) > 2 or min(shape) < 1:
        hint = f"Each is a positive number, or a sum or product of numbers and {', '.join(sizes)}."
        raise make_input_error("an array needs one or two dimensions", group.position, hint)
    if shape[0] * (shape[1] if len(shape) > 1 else 1) > MAX_ARRAY_SIZE:
        raise make_input_error(f"an array has at most {MAX_ARRAY_SIZE} elements", group.position)
    return shape


def _evaluate_dimension(text: str, sizes: Mapping[str, int]) -> int:
    """Return the value of a sum of products such as 2*NO-1, or 0 if `text` has another form."""
    total = 0
    for sign, term in re.findall(r"([-+]?)([^-+]+)", text):
        product = -1 if sign == "-" else 1
        for factor in term.split("*"):
            if factor not in sizes and not re.fullmatch("[0-9]{1,9}", factor):
                return 0
            product *= sizes.get(factor) or int(factor)
        total += product
    return total
