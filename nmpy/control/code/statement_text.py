"""Splits a code record into statements, joins continued lines and applies $ABBREVIATED REPLACE."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from nmpy.common.errors import Position
from nmpy.control.input_errors import make_input_error
from nmpy.control.records import RecordLine
from nmpy.control.terms import RecordBody

MAX_STATEMENT_LENGTH = 50_000


@dataclass(frozen=True)
class StatementText:
    """The text of one statement, with the source position of each character."""

    text: str
    body: RecordBody
    origins: Sequence[int]  # for each character, its offset in the body

    @property
    def is_verbatim(self) -> bool:
        return self.text.startswith('"')

    def get_position(self, offset: int = 0) -> Position:
        return self.body.get_position(self.origins[min(offset, len(self.origins) - 1)])

    def slice_text(self, start: int, end: int) -> "StatementText":
        return StatementText(self.text[start:end], self.body, self.origins[start:end])

    def apply_replacements(self, replacements: Mapping[str, str]) -> "StatementText":
        """Apply `replacements` in order. Inserted characters have the position of the text they replace."""
        statement, compact = self, "".join(self.text.upper().split())
        for old, new in replacements.items():
            if old in compact:
                statement = statement._apply_replacement(old, new)
                compact = "".join(statement.text.upper().split())
        return statement

    def check_length(self, growth: int = 0) -> None:
        """Raise InputError if the length plus `growth` exceeds MAX_STATEMENT_LENGTH."""
        if len(self.text) + growth > MAX_STATEMENT_LENGTH:
            raise make_input_error(
                f"this statement is longer than {MAX_STATEMENT_LENGTH} characters",
                replace(self.get_position(), text=""),
                "Split it into several.",
            )

    def _apply_replacement(self, old: str, new: str) -> "StatementText":
        spans = [
            match.span("old")
            for match in _compile_replacement_pattern(old).finditer(self.text)
            if match["old"]
        ]
        self.check_length(sum(len(new) - (end - start) for start, end in spans))
        text, copied_end = "", 0
        origins: list[int] = []
        for start, end in spans:
            text += self.text[copied_end:start] + new
            origins += [*self.origins[copied_end:start], *[self.origins[start]] * len(new)]
            copied_end = end
        return StatementText(text + self.text[copied_end:], self.body, [*origins, *self.origins[copied_end:]])


def split_statements(lines: Sequence[RecordLine]) -> Iterator[StatementText]:
    """Yield each statement of `lines`, without surrounding whitespace."""
    pending: list[RecordLine] = []
    for line in lines:
        if not line.text.strip():
            continue
        if pending:  # a continued line may repeat the & and, if verbatim, the "
            prefix_pattern = r'\s*"?\s*&?' if pending[0].text.lstrip().startswith('"') else r"\s*&?"
            line = replace(
                line, text=re.sub(f"^{prefix_pattern}", lambda match: " " * len(match[0]), line.text)
            )
        pending.append(line)
        if not line.text.rstrip().endswith("&"):
            yield from _join_lines(pending)
            pending = []
    yield from _join_lines(pending)


def _join_lines(lines: Sequence[RecordLine]) -> Iterator[StatementText]:
    body = RecordBody(lines)
    start, end = len(body.text) - len(body.text.lstrip()), len(body.text.rstrip())
    if start < end:
        yield StatementText(body.text[start:end], body, range(start, end))


@cache
def _compile_replacement_pattern(old: str) -> re.Pattern[str]:
    """Match `old` at word boundaries, ignoring whitespace and case, and skip quoted strings."""
    spaced = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", old)))
    return re.compile(rf"""'[^']*'|"[^"]*"|(?P<old>(?:(?<!\w)|(?!\w)){spaced}(?:(?<!\w)|(?!\w)))""", re.I)
