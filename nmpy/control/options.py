"""Table-driven parsing of a record's options."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from nmpy.common.errors import InputError, Position
from nmpy.control import numbers
from nmpy.control.input_errors import ErrorCollector, format_spelling_hint, make_input_error
from nmpy.control.records import ControlRecord
from nmpy.control.terms import RecordTerm, split_terms

MIN_ABBREVIATION_LENGTH = 3


class SupportLevel(Enum):
    """How nmpy handles an option. The values appear in docs/compatibility.md."""

    SUPPORTED = "supported"
    ACCEPTED = "accepted without effect"
    REFUSED = "refused by name"


class OptionValueKind(Enum):
    """The kind of value that follows an option's name. The = before a value is optional."""

    NONE = auto()
    INTEGER = auto()  # may be joined to the name, as in TOL9
    NUMBER = auto()
    TEXT = auto()  # a quoted string, or the text up to the next space or comma
    TERM = auto()  # one word, quoted string or group in parentheses
    OPTIONAL = auto()  # text, but only after =


@dataclass(frozen=True)
class OptionSpec:
    """Declares an option or a record. A prefix of three or more letters selects the table's first match."""

    name: str
    value_kind: OptionValueKind = OptionValueKind.NONE
    aliases: tuple[str, ...] = ()
    support: SupportLevel = SupportLevel.SUPPORTED
    note: str = ""  # for the compatibility page; also the hint of the error for a refused option
    choices: tuple["OptionSpec", ...] = ()  # the words that a TEXT value may be
    limits: tuple[int, int] = (0, 10**15)  # of an INTEGER
    no_op_values: tuple[float, ...] = ()  # the values of a refused option that have no effect
    is_recorded: bool = False  # an accepted option that still reaches the record's reader

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)


@dataclass(frozen=True)
class ParsedOption:
    """One occurrence of an option or, if `name` is empty, of an operand such as a table item."""

    name: str  # in full
    term: RecordTerm  # the value, or else the option or operand itself
    position: Position
    text: str = ""  # the value without quotes; a choice in full
    number: float = 0


def find_option(word: str, table: Sequence[OptionSpec]) -> OptionSpec | None:
    """Return the entry of `table` that upper-case `word` spells or abbreviates, or None."""
    exact = next((option for option in table if word in option.spellings), None)
    if exact or len(word) < MIN_ABBREVIATION_LENGTH:
        return exact
    return next((option for option in table if any(name.startswith(word) for name in option.spellings)), None)


def make_unsupported_error(feature: str, position: Position | None, hint: str = "") -> InputError:
    """Return, without raising it, an InputError that reports `feature` as unsupported."""
    return make_input_error(f"{feature} is not supported", position, hint)


def parse_options(
    record: ControlRecord,
    table: Sequence[OptionSpec],
    errors: ErrorCollector,
    is_operand: Callable[[RecordTerm], bool] = lambda term: False,
) -> list[ParsedOption]:
    """Return the supported options and the operands of `record`, in order. Errors are added to `errors`."""
    with errors.collect_errors():
        return parse_option_terms(record.name, split_terms(record), table, errors, is_operand)
    return []


def parse_option_terms(
    record_name: str,
    terms: Iterable[RecordTerm],
    table: Sequence[OptionSpec],
    errors: ErrorCollector,
    is_operand: Callable[[RecordTerm], bool] = lambda term: False,
) -> list[ParsedOption]:
    """Like `parse_options`, for a subsequence of a record such as the children of a group."""
    parsed_options = []
    remaining = deque(terms)
    while remaining:
        term = remaining.popleft()
        if term.text == ",":
            continue
        if is_operand(term):
            parsed_options.append(ParsedOption("", term, term.position, term.unquoted))
            continue
        with errors.collect_errors():
            parsed_options += _read_option(record_name, term, remaining, table)
    return parsed_options


def find_last_option(parsed_options: Sequence[ParsedOption], *names: str) -> str | None:
    """Return whichever of the mutually exclusive `names` occurs last, or None if none occurs."""
    return next(
        (parsed_option.name for parsed_option in reversed(parsed_options) if parsed_option.name in names),
        None,
    )


def pop_text(remaining: deque[RecordTerm]) -> RecordTerm:
    """Remove the terms up to the next space or comma from `remaining`, and return them as one term."""
    first = last = remaining.popleft()
    while (
        remaining
        and remaining[0].start == last.end
        and remaining[0].text != ","
        and first.text == first.unquoted
    ):
        last = remaining.popleft()
    return first if last is first else RecordTerm(first.body, first.start, last.end)


def pop_file_name(record: ControlRecord, remaining: deque[RecordTerm]) -> RecordTerm:
    """Remove and return the leading file name, which may follow =. Raises InputError if it is missing."""
    pop_equals_sign(remaining)
    if not remaining or not remaining[0].unquoted:
        raise make_input_error(f"${record.name} needs a file name", record.position)
    return pop_text(remaining)


def _read_option(
    record_name: str, term: RecordTerm, remaining: deque[RecordTerm], table: Sequence[OptionSpec]
) -> Iterator[ParsedOption]:
    option = find_option(term.word, table) or _split_joined_value(term, remaining, table)
    if option is None:
        if pop_equals_sign(remaining) and remaining:
            pop_text(remaining)
        hint = format_spelling_hint(term.text, (name for option in table for name in option.spellings))
        raise make_input_error(f"${record_name} has no option {term.text}", term.position, hint)
    parsed_option = _read_value(option, term, remaining)
    if option.support is SupportLevel.REFUSED and parsed_option.number not in option.no_op_values:
        raise make_unsupported_error(f"${record_name} {option.name}", term.position, option.note)
    if option.support is SupportLevel.SUPPORTED or option.is_recorded:
        yield (
            replace(parsed_option, text=_resolve_choice(record_name, option, parsed_option))
            if option.choices
            else parsed_option
        )


def _split_joined_value(
    term: RecordTerm, remaining: deque[RecordTerm], table: Sequence[OptionSpec]
) -> OptionSpec | None:
    """Return the option of a word such as TOL9 or ADVAN1, and push its digits back onto `remaining`."""
    parts = re.fullmatch(r"([A-Z]+)[0-9]+", term.text, re.IGNORECASE)
    option = find_option(parts[1].upper(), table) if parts else None
    if (
        not parts
        or not option
        or option.value_kind is OptionValueKind.NONE
        or (remaining and remaining[0].text == "=")
    ):
        return None
    remaining.appendleft(replace(term, start=term.start + parts.end(1)))
    return option


def pop_equals_sign(remaining: deque[RecordTerm]) -> bool:
    """Remove a leading = from `remaining`, and return whether there was one."""
    return bool(remaining and remaining[0].text == "=" and remaining.popleft())


def _read_value(option: OptionSpec, name: RecordTerm, remaining: deque[RecordTerm]) -> ParsedOption:
    has_equals = pop_equals_sign(remaining)
    if not has_equals and option.value_kind in (OptionValueKind.NONE, OptionValueKind.OPTIONAL):
        return ParsedOption(option.name, name, name.position)
    if (
        not remaining
        or not remaining[0].unquoted
        or (len(remaining) > 1 and remaining[1].text == "=" and remaining[0].text.isalpha())
    ):
        raise make_input_error(f"the value of {option.name} is missing", name.position)
    term = remaining.popleft() if option.value_kind is OptionValueKind.TERM else pop_text(remaining)
    parsed_option = ParsedOption(option.name, term, name.position, term.unquoted)
    match option.value_kind:
        case OptionValueKind.NONE:
            raise make_input_error(f"{option.name} takes no value", term.position)
        case OptionValueKind.INTEGER:
            return replace(
                parsed_option,
                number=numbers.parse_integer(term.text, term.position, option.name, *option.limits),
            )
        case OptionValueKind.NUMBER:
            return replace(parsed_option, number=numbers.parse_real(term.text, term.position, option.name))
    return parsed_option


def _resolve_choice(record_name: str, option: OptionSpec, parsed_option: ParsedOption) -> str:
    choice = find_option(parsed_option.text.upper(), option.choices)
    if choice is None:
        names = [choice.name for choice in option.choices if choice.support is not SupportLevel.REFUSED]
        hint = format_spelling_hint(parsed_option.text, names) or f"Choose from {', '.join(names)}."
        raise make_input_error(
            f"{option.name} cannot be {parsed_option.text}", parsed_option.term.position, hint
        )
    if choice.support is SupportLevel.REFUSED:
        raise make_unsupported_error(
            f"${record_name} {option.name}={choice.name}", parsed_option.term.position, choice.note
        )
    return choice.name
