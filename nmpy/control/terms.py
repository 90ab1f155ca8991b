"""Tokenizes a record into words, quoted strings and parenthesised groups."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from lark import ParseTree, Token, UnexpectedInput, UnexpectedToken

from nmpy.common.errors import Position
from nmpy.control.grammars import load_parser
from nmpy.control.input_errors import make_input_error
from nmpy.control.records import ControlRecord, RecordLine

MAX_NESTING = 20
MAX_RECORD_LENGTH = 100_000  # of a record that is not code, excluding whitespace and comments


class RecordBody:
    """The lines of a record joined into `text`, with a map from offsets to source positions."""

    def __init__(self, lines: Sequence[RecordLine]) -> None:
        texts = [line.text.rstrip().removesuffix("&") for line in lines]
        self.lines = lines
        self.text = "\n".join(texts)
        self._starts = list(accumulate((len(text) + 1 for text in texts[:-1]), initial=0))

    def find_line_index(self, offset: int) -> int:
        """Return the index in `lines` of the line that contains `text[offset]`."""
        return bisect_right(self._starts, offset) - 1

    def get_position(self, offset: int) -> Position:
        """Return the source position of `text[offset]`."""
        index = self.find_line_index(offset)
        return self.lines[index].get_position(offset - self._starts[index])

    def parse_text(self, grammar: str, start: int = 0, end: int | None = None, hint: str = "") -> ParseTree:
        """Parse `text[start:end]`; token offsets are relative to `start`. Raises InputError if invalid."""
        text = self.text[start:end]
        try:
            return load_parser(grammar).parse(text)
        except UnexpectedInput as error:
            if isinstance(error, UnexpectedToken) and error.token.type == "$END":
                raise make_input_error(
                    "this ( is never closed", self.get_position(start + _find_unclosed_parenthesis(text))
                ) from None
            offset = error.pos_in_stream or 0
            unexpected_text = text[offset:].split(maxsplit=1)[0]
            raise make_input_error(
                f"{unexpected_text} is not expected here", self.get_position(start + offset), hint
            ) from None


def _find_unclosed_parenthesis(text: str) -> int:
    open_offsets = [0]
    for offset, character in enumerate(text):
        if character == "(":
            open_offsets.append(offset)
        elif character == ")" and len(open_offsets) > 1:
            open_offsets.pop()
    return open_offsets[-1]


@dataclass(frozen=True, slots=True)
class RecordTerm:
    """A word, a quoted string, =, a comma, or a group of terms in parentheses."""

    body: RecordBody = field(repr=False)
    start: int
    end: int
    children: tuple["RecordTerm", ...] | None = None  # of a group

    @property
    def text(self) -> str:
        """The source text, including any quotes or parentheses."""
        return self.body.text[self.start : self.end]

    @property
    def word(self) -> str:
        return self.text.upper()

    @property
    def unquoted(self) -> str:
        text = self.text
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text

    @property
    def is_group(self) -> bool:
        return self.children is not None

    @property
    def elements(self) -> list["RecordTerm"]:
        """The children of a group without the commas; for any other term, the term itself."""
        return [self] if self.children is None else [term for term in self.children if term.text != ","]

    @property
    def position(self) -> Position:
        return self.body.get_position(self.start)


def build_record_body(record: ControlRecord) -> RecordBody:
    """Join the lines of `record`. Raises InputError if it exceeds `MAX_RECORD_LENGTH`."""
    body = RecordBody(record.lines)
    if len("".join(body.text.split())) > MAX_RECORD_LENGTH:
        raise make_input_error(
            f"${record.name} is at most {MAX_RECORD_LENGTH:,} characters long", record.position
        )
    return body


def split_terms(record: ControlRecord) -> tuple[RecordTerm, ...]:
    """Return the top-level terms of `record`. Raises InputError for unbalanced or too deep parentheses."""
    body = build_record_body(record)
    return _convert_nodes(body, body.parse_text("options").children, depth=0)


def _convert_nodes(
    body: RecordBody, nodes: Sequence[Token | ParseTree], depth: int
) -> tuple[RecordTerm, ...]:
    return tuple(
        RecordTerm(body, get_start_offset(node), get_start_offset(node) + len(node))
        if isinstance(node, Token)
        else _convert_group(body, node, depth)
        for node in nodes
    )


def _convert_group(body: RecordBody, tree: ParseTree, depth: int) -> RecordTerm:
    opening, *inner_nodes, closing = tree.children
    if depth == MAX_NESTING:
        raise make_input_error(
            f"parentheses are nested more than {MAX_NESTING} deep",
            body.get_position(get_start_offset(opening)),
        )
    return RecordTerm(
        body,
        get_start_offset(opening),
        get_start_offset(closing) + 1,
        _convert_nodes(body, inner_nodes, depth + 1),
    )


def get_start_offset(node: Token | ParseTree) -> int:
    """Return the offset of the first token of `node`."""
    while not isinstance(node, Token):
        node = node.children[0]
    return node.start_pos or 0
