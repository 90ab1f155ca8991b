"""Parses code records to syntax trees, pairs block boundaries, and reports every invalid statement."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nmpy.common.errors import InputError, Position
from nmpy.control.code.statement_parser import MAX_NAME_LENGTH, BlockBoundary, BoundaryKind, parse_statement
from nmpy.control.code.statement_text import StatementText, split_statements
from nmpy.control.code.syntax import (
    AssignmentNode,
    ConditionalNode,
    LiteralNode,
    NameNode,
    OperatorNode,
    ParsedCode,
    StatementNode,
)
from nmpy.control.code.verbatim import VerbatimReader
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.records import ControlRecord

MAX_BLOCK_DEPTH = 64
MAX_STATEMENTS = 10_000
MAX_CODE_LENGTH = 300_000

_RESERVED_INCLUDE = re.compile(r"\$?INCLUDE\s.*NONMEM_RESERVED\S*", re.I)
_SETTING = re.compile(r"(CALLFL|COMRES)\s*=\s*([-+]?[0-9]{1,9})", re.I)
_PHRASES = {"NON": -2, "ADDITIONAL": -2, "LAGGED": -2, "ONCE": 1, "NEW": 0, "OBS": 0, "EVERY": -1}
_CALL_FLAGS = {"PK": (-2, -1, 0, 1), "ERROR": (-1, 0, 1)}
_TARGET = re.compile(rf"(?:^|\))\s*([A-Z]\w{{0,{MAX_NAME_LENGTH}}})\s*=", re.I)


def parse_code(
    records: Sequence[ControlRecord], replacements: Mapping[str, str], errors: ErrorCollector
) -> ParsedCode:
    """Parse `records`, which have the same name, after applying the $ABBREVIATED `replacements`.

    Errors in single statements are added to `errors`. Raises InputError if a size limit is exceeded.
    """
    name, source = records[0].name, ParsedCode(records[0].position)
    statements = [statement for record in records for statement in split_statements(record.lines)]
    if len(statements) > MAX_STATEMENTS:
        raise make_input_error(f"${name} has more than {MAX_STATEMENTS} statements", source.position)
    blocks, verbatim = _BlockStack(source.statements), VerbatimReader()
    length = 0
    for statement in statements:
        parsed: StatementNode | BlockBoundary | None = None
        try:
            if statement.is_verbatim:
                parsed = verbatim.read_line(statement)
            elif statement.text.startswith("(") or _SETTING.fullmatch(statement.text):
                _read_settings(statement, name, source, is_in_block=blocks.depth > 0)
            elif not _RESERVED_INCLUDE.fullmatch(statement.text):
                replaced = statement.apply_replacements(replacements)
                length += len(replaced.text)
                parsed = parse_statement(replaced)
        except InputError as error:
            parsed = _make_recovery_statement(statement)
            for diagnostic in error.diagnostics:
                errors.add_error(diagnostic.message, diagnostic.position, diagnostic.hint)
        if parsed:
            with errors.collect_errors():
                blocks.add_statement(parsed, statement.get_position())
        _check_limits(blocks.depth, length, statement.get_position())
    blocks.report_unclosed(errors)
    source.allows_undefined = verbatim.allows_undefined and not any(
        _RESERVED_INCLUDE.fullmatch(statement.text) for statement in statements
    )
    return source


def _check_limits(depth: int, length: int, position: Position) -> None:
    if depth > MAX_BLOCK_DEPTH:
        raise make_input_error(
            f"blocks are nested more than {MAX_BLOCK_DEPTH} deep, counting each ELSE IF", position
        )
    if length > MAX_CODE_LENGTH:
        raise make_input_error(f"this record has more than {MAX_CODE_LENGTH} characters of code", position)


def _read_settings(statement: StatementText, record_name: str, source: ParsedCode, is_in_block: bool) -> None:
    """Read CALLFL=n, COMRES=n or a calling phrase. Within parentheses, semicolons separate them."""
    text, position = statement.text, statement.get_position()
    if text.startswith("("):
        full_text = text if ")" in text else f"{text};{statement.body.lines[-1].comment}"
        text, _, after = full_text[1:].partition(")")
        if ")" in statement.text and after:
            raise make_input_error("a statement cannot start with (", position)
    for part in text.upper().split(";"):
        setting = _SETTING.fullmatch(part.strip())
        if setting and setting[1] == "COMRES":
            continue
        flag = int(setting[2]) if setting else _parse_calling_phrase(part, position)
        if flag not in _CALL_FLAGS.get(record_name, ()):
            raise make_input_error(f"${record_name} does not take CALLFL={flag}", position)
        if is_in_block:
            raise make_input_error(
                "CALLFL cannot be set inside a block", position, "Make it the first statement."
            )
        source.call_flag = flag


def _parse_calling_phrase(phrase: str, position: Position) -> int:
    for word, flag in _PHRASES.items():
        if re.search(rf"\b{word}", phrase):
            return flag
    hint = "Choose from (EVERY EVENT), (NEW TIME), (NONEVENT), (OBSERVATIONS ONLY) and (ONCE PER IR)."
    raise make_input_error(f"({phrase}) is not a calling phrase", position, hint)


def _make_recovery_statement(statement: StatementText) -> StatementNode | BlockBoundary | None:
    """Return the boundary or assignment that invalid `statement` resembles, to avoid cascading errors."""
    text, position = statement.text.upper(), statement.get_position()
    zero = LiteralNode(0, position)
    condition = OperatorNode("==", (zero, zero), position)
    if text.endswith("THEN"):
        return BlockBoundary(BoundaryKind.ELSE_IF if text.startswith("ELSE") else BoundaryKind.IF, condition)
    if re.match(r"DO\s*WHILE", text):
        return BlockBoundary(BoundaryKind.DO_WHILE, condition)
    target = _TARGET.search(text)
    if not target or target[1] == "CALLFL":
        return None
    return AssignmentNode(NameNode(target[1], (), position), zero, position)


@dataclass
class _OpenBlock:
    block: ConditionalNode
    is_else_if: bool  # closed by the ENDIF of the enclosing block
    is_in_else: bool = False


class _BlockStack:
    """Appends each statement to the innermost open block."""

    def __init__(self, statements: list[StatementNode]) -> None:
        self._outermost = statements
        self._open: list[_OpenBlock] = []

    @property
    def depth(self) -> int:
        return len(self._open)

    def add_statement(self, parsed: StatementNode | BlockBoundary, position: Position) -> None:
        if not isinstance(parsed, BlockBoundary):
            self._get_current_body().append(parsed)
            return
        boundary = parsed.kind
        if boundary in (BoundaryKind.ELSE, BoundaryKind.ELSE_IF):
            innermost = self._require_innermost(boundary, position)
            if innermost.is_in_else:
                raise make_input_error(f"this {boundary.value} follows the ELSE of its block", position)
            innermost.is_in_else = True
        elif boundary in (BoundaryKind.END_IF, BoundaryKind.END_DO):
            self._require_innermost(boundary, position)
            while self._open.pop().is_else_if:
                pass
        if parsed.condition:
            block = ConditionalNode(parsed.condition, position, is_loop=boundary is BoundaryKind.DO_WHILE)
            self._get_current_body().append(block)
            self._open.append(_OpenBlock(block, is_else_if=boundary is BoundaryKind.ELSE_IF))

    def report_unclosed(self, errors: ErrorCollector) -> None:
        for block in (entry.block for entry in self._open if not entry.is_else_if):
            message = "this DO WHILE has no ENDDO" if block.is_loop else "this IF has no ENDIF"
            errors.add_error(message, block.position)

    def _get_current_body(self) -> list[StatementNode]:
        if not self._open:
            return self._outermost
        innermost = self._open[-1]
        return innermost.block.otherwise if innermost.is_in_else else innermost.block.body

    def _require_innermost(self, boundary: BoundaryKind, position: Position) -> _OpenBlock:
        is_loop = boundary is BoundaryKind.END_DO
        if not self._open or self._open[-1].block.is_loop != is_loop:
            opening = "DO WHILE" if is_loop else "IF (...) THEN"
            raise make_input_error(f"this {boundary.value} has no matching {opening}", position)
        return self._open[-1]
