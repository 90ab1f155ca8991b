"""Syntactic entries of $THETA, $OMEGA, $SIGMA and the corresponding prior records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from lark import ParseTree, Token, Tree

from nmpy.common.errors import Position
from nmpy.control import numbers
from nmpy.control.input_errors import format_spelling_hint, make_input_error
from nmpy.control.options import OptionSpec, OptionValueKind, find_option
from nmpy.control.records import ControlRecord, RecordLine
from nmpy.control.terms import RecordBody, build_record_body, get_start_offset

MAX_PARAMETERS = 1000  # of each kind: THETAs, ETAs and EPSs


class EntryKind(Enum):
    """The syntactic category of an `EstimateEntry`."""

    NUMBER = auto()
    OPTION = auto()  # its children are its arguments, as in BLOCK(2)
    NAME = auto()  # before =, or as an argument
    GROUP = auto()
    COMMA = auto()


@dataclass(frozen=True)
class EstimateEntry:
    """One number, option, name, comma or parenthesised group of a parameter record."""

    kind: EntryKind
    text: str  # upper case; an option in full
    position: Position
    last_line: RecordLine
    children: tuple["EstimateEntry", ...] = ()
    repeat_count: int = 1  # of a group

    @property
    def number(self) -> float:
        if self.text.lstrip("+-") in ("INF", "INFINITY"):
            return -math.inf if self.text.startswith("-") else math.inf
        return numbers.parse_real(self.text, self.position, "an estimate")


def read_entries(record: ControlRecord, options: Sequence[OptionSpec]) -> list[EstimateEntry]:
    """Parse `record` into ordered entries. Raises InputError for a syntax error or unknown option."""
    body = build_record_body(record)
    reader = _EntryReader(record.name, body, options)
    return list(
        _skip_valued_options(map(reader.convert_node, body.parse_text("estimates").children), options)
    )


def check_parameter_count(count: int, kind: str, position: Position | None) -> None:
    """Raise InputError if `count` exceeds `MAX_PARAMETERS`. `kind` names the parameters in the message."""
    if count > MAX_PARAMETERS:
        raise make_input_error(f"a problem has at most {MAX_PARAMETERS} {kind}s", position)


def _skip_valued_options(
    entries: Iterator[EstimateEntry], options: Sequence[OptionSpec]
) -> Iterator[EstimateEntry]:
    """Drop each option that takes a value, and its value: the n of NUMBERPOINTS=n is not an estimate."""
    for entry in entries:
        option = find_option(entry.text, options)
        if option and option.value_kind is not OptionValueKind.NONE:
            next(entries, None)
        elif (
            entry.kind is EntryKind.NAME and option and entry.text == option.name != "SCALE"
        ):  # a legal label
            raise make_input_error(f"{entry.text} takes no =", entry.position)
        else:
            yield entry


@dataclass(frozen=True)
class _EntryReader:
    record_name: str
    body: RecordBody
    options: Sequence[OptionSpec]

    def convert_node(self, node: Token | ParseTree) -> EstimateEntry:
        if isinstance(node, Token):
            return (
                self._convert_option(node)
                if node.type == "WORD"
                else self._convert_token(EntryKind[node.type], node)
            )
        first, *rest = node.children
        if node.data == "label":
            return self._convert_token(EntryKind.NAME, first)
        if node.data == "call":
            arguments = tuple(
                self._convert_token(EntryKind.NAME, argument) for argument in rest[:-1] if argument != ","
            )
            return replace(
                self._convert_option(first), children=arguments, last_line=self._get_line(rest[-1])
            )
        last = self._convert_token(EntryKind.GROUP, rest[-1])
        if last.text == ")":
            return replace(
                self._convert_token(EntryKind.GROUP, first),
                last_line=last.last_line,
                children=self._convert_nodes(rest[:-1]),
            )
        repeat_count = numbers.parse_integer(
            last.text[1:].strip(), last.position, "a repeat", 1, MAX_PARAMETERS
        )
        return replace(self.convert_node(Tree(node.data, node.children[:-1])), repeat_count=repeat_count)

    def _convert_nodes(self, nodes: Sequence[Token | ParseTree]) -> tuple[EstimateEntry, ...]:
        return tuple(map(self.convert_node, nodes))

    def _get_line(self, token: Token | ParseTree) -> RecordLine:
        return self.body.lines[self.body.find_line_index(get_start_offset(token))]

    def _convert_token(self, kind: EntryKind, token: Token | ParseTree) -> EstimateEntry:
        return EstimateEntry(
            kind, str(token).upper(), self.body.get_position(get_start_offset(token)), self._get_line(token)
        )

    def _convert_option(self, token: Token | ParseTree) -> EstimateEntry:
        entry = self._convert_token(EntryKind.OPTION, token)
        option = find_option(entry.text, self.options)
        if option is None:
            hint = format_spelling_hint(entry.text, (known.name for known in self.options))
            message = f"${self.record_name} has no option {token}"
            raise make_input_error(message, entry.position, hint or "A comment begins with a semicolon.")
        return replace(entry, text=option.name)
