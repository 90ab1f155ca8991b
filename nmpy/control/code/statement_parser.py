"""Parses one statement of abbreviated code."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from typing import Any

from lark import Token, UnexpectedInput, UnexpectedToken
from lark.exceptions import VisitError
from lark.visitors import Transformer_NonRecursive, v_args

from nmpy.common.errors import InputError
from nmpy.control import numbers
from nmpy.control.code.statement_text import StatementText
from nmpy.control.code.syntax import (
    AssignmentNode,
    CommandNode,
    ConditionalNode,
    ExpressionNode,
    LiteralNode,
    NameNode,
    OperatorNode,
    StatementNode,
    get_children,
)
from nmpy.control.grammars import load_parser
from nmpy.control.input_errors import make_input_error

MAX_DEPTH = 100
MAX_NAME_LENGTH = 100
CONSOLE_UNIT = 6
_CHUNK_LENGTH = 16

_OPERATORS = {".EQ.": "==", ".EQN.": "==", ".NE.": "!=", ".NEN.": "!=", "/=": "!="}
_OPERATORS |= {".LT.": "<", ".LE.": "<=", ".GT.": ">", ".GE.": ">="}
_OPERATORS |= {".AND.": "AND", ".OR.": "OR", ".NOT.": "NOT"}

_TOKEN = re.compile(r"\.[A-Za-z]+\.|[\w.]+|\*\*|[=/<>]=|.", re.DOTALL)
_HINTS = {
    "^": "A power is written **.",
    "=": "A test of equality is written == or .EQ.",
    "!": "A comment starts with ; and a test of inequality is written /= or .NE.",
    "#": "A comment starts with ;",
    "&": "Conditions are joined by .AND. and a continued line ends with &.",
    "|": "Conditions are joined by .OR.",
    "[": "Use round parentheses.",
    ",": "A fraction is written with a decimal point.",
    "(": "Is a * missing before the parenthesis?",
    "\N{MINUS SIGN}": "This is a word processor's dash. Type - in its place.",
    "\N{EN DASH}": "This is a word processor's dash. Type - in its place.",
}


class BoundaryKind(Enum):
    """The kinds of statement that open, divide or close a block."""

    IF = "IF"
    ELSE_IF = "ELSE IF"
    ELSE = "ELSE"
    END_IF = "ENDIF"
    DO_WHILE = "DO WHILE"
    END_DO = "ENDDO"


@dataclass(frozen=True)
class BlockBoundary:
    """A parsed block boundary. Only IF, ELSE IF and DO WHILE have a `condition`."""

    kind: BoundaryKind
    condition: ExpressionNode | None = None


def parse_statement(statement: StatementText) -> StatementNode | BlockBoundary:
    """Return the syntax tree of `statement`. Raise InputError for a syntax error or an exceeded limit."""
    statement.check_length()
    try:
        parsed: StatementNode | BlockBoundary = _SyntaxTreeBuilder(statement).transform(
            load_parser("code").parse(statement.text)
        )
    except UnexpectedInput as error:
        raise _make_syntax_error(statement, error) from None
    except VisitError as error:
        raise error.orig_exc from None
    return parsed


def _reduce_in_chunks(
    join: Callable[[ExpressionNode, ExpressionNode], ExpressionNode], items: Sequence[ExpressionNode]
) -> ExpressionNode:
    """Reduce `items` from left to right, in chunks of `_CHUNK_LENGTH` to limit the depth of the tree."""
    while len(items) > _CHUNK_LENGTH:
        items = [
            reduce(join, items[start : start + _CHUNK_LENGTH])
            for start in range(0, len(items), _CHUNK_LENGTH)
        ]
    return reduce(join, items)


def _make_syntax_error(statement: StatementText, error: UnexpectedInput) -> InputError:
    text = statement.text
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        unclosed = text.count("(") > text.count(")")
        hint = "To continue a statement on the next line, end this one with &."
        if not unclosed and re.fullmatch(r"(ELSE\s*)?IF\s*\(.*\)\s*", text, re.IGNORECASE):
            hint = "A block begins with IF (...) THEN."
        message = "a ) is missing" if unclosed else "this statement is incomplete"
        return make_input_error(message, statement.get_position(len(text)), hint)
    offset = error.pos_in_stream or 0
    token_text = _TOKEN.findall(text, offset)[0]
    hint = _HINTS.get(token_text, "")
    if text.count("(") != text.count(")"):
        hint = "The parentheses of this statement do not pair up."
    elif offset == 0 and token_text in ("+", "-", "*", "/"):
        hint = "To continue a statement here, end the line before with &."
    return make_input_error(f"{token_text} is not expected here", statement.get_position(offset), hint)


@v_args(inline=True)
class _SyntaxTreeBuilder(Transformer_NonRecursive[Token, Any]):
    """Converts lark's tree to syntax nodes. Each public method handles the rule alias of the same name."""

    def __init__(self, statement: StatementText) -> None:
        super().__init__(visit_tokens=False)
        self._statement = statement
        self._start = statement.get_position()

    def build_number(self, token: Token) -> LiteralNode:
        position = self._statement.get_position(token.start_pos or 0)
        return LiteralNode(numbers.parse_real(token, position, "a constant"), position)

    def build_string(self, token: Token) -> LiteralNode:
        quote = token[0]
        return LiteralNode(
            token[1:-1].replace(quote * 2, quote), self._statement.get_position(token.start_pos or 0)
        )

    def build_file_name(self, token: Token) -> LiteralNode:
        return LiteralNode(token.strip("'\""), self._start)

    def build_console_unit(self) -> LiteralNode:
        return LiteralNode(CONSOLE_UNIT, self._start)

    def build_name(self, token: Token, *arguments: ExpressionNode) -> NameNode:
        position = self._statement.get_position(token.start_pos or 0)
        if len(token) > MAX_NAME_LENGTH:
            raise make_input_error(f"this name is longer than {MAX_NAME_LENGTH} characters", position)
        return NameNode(token.upper(), arguments, position)

    def build_prefix_operator(self, token: Token, operand: ExpressionNode) -> ExpressionNode:
        if token == "+":
            return operand
        position = self._statement.get_position(token.start_pos or 0)
        return OperatorNode("NEG" if token == "-" else "NOT", (operand,), position)

    def build_operator_chain(self, first: ExpressionNode, *rest: Any) -> ExpressionNode:
        """`rest` alternates operators of equal precedence and their right operands."""
        links: list[tuple[Token, ExpressionNode]] = list(zip(rest[::2], rest[1::2], strict=True))
        if len(links) < _CHUNK_LENGTH or rest[0].type in ("TIMES", "DIVIDE"):
            return reduce(
                lambda left, link: self._build_binary_operator(link[0], left, link[1]), links, first
            )
        operator = rest[0].update(value="+") if rest[0] == "-" else rest[0]
        terms = [self.build_prefix_operator(token, term) if token == "-" else term for token, term in links]
        return _reduce_in_chunks(
            lambda left, right: self._build_binary_operator(operator, left, right), [first, *terms]
        )

    def build_assignment(self, target: NameNode, value: ExpressionNode) -> AssignmentNode:
        _check_depth(target, value)
        return AssignmentNode(target, value, target.position)

    def build_command(self, keyword: Token, *items: ExpressionNode | Token) -> CommandNode:
        label = next((item for item in items if isinstance(item, Token) and item.type == "FORMAT_LABEL"), "")
        arguments = tuple(
            self.build_number(item) if isinstance(item, Token) else item
            for item in items
            if item is not label
        )
        _check_depth(*arguments)
        position = self._statement.get_position(keyword.start_pos or 0)
        return CommandNode(keyword.upper(), arguments, position, format_label=label[-1:])

    def build_inline_if(self, condition: ExpressionNode, action: StatementNode) -> ConditionalNode:
        _check_depth(condition)
        return ConditionalNode(condition, self._start, body=[action])

    def build_if_then(self, condition: ExpressionNode) -> BlockBoundary:
        return _make_opening_boundary(BoundaryKind.IF, condition)

    def build_else_if(self, condition: ExpressionNode) -> BlockBoundary:
        return _make_opening_boundary(BoundaryKind.ELSE_IF, condition)

    def build_do_while(self, condition: ExpressionNode) -> BlockBoundary:
        return _make_opening_boundary(BoundaryKind.DO_WHILE, condition)

    def build_else(self) -> BlockBoundary:
        return BlockBoundary(BoundaryKind.ELSE)

    def build_end_if(self) -> BlockBoundary:
        return BlockBoundary(BoundaryKind.END_IF)

    def build_end_do(self) -> BlockBoundary:
        return BlockBoundary(BoundaryKind.END_DO)

    def _build_binary_operator(
        self, token: Token, left: ExpressionNode, right: ExpressionNode
    ) -> OperatorNode:
        name = _OPERATORS.get(token.upper(), str(token))
        return OperatorNode(name, (left, right), self._statement.get_position(token.start_pos or 0))


def _make_opening_boundary(boundary: BoundaryKind, condition: ExpressionNode) -> BlockBoundary:
    _check_depth(condition)
    return BlockBoundary(boundary, condition)


def _check_depth(*nodes: ExpressionNode) -> None:
    """Later passes recurse on the tree, so its depth is limited here, without recursion."""
    pending = [(node, 1) for node in nodes]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            message = f"this expression is nested more than {MAX_DEPTH} operations deep"
            raise make_input_error(message, node.position, "Compute a part of it in a variable of its own.")
        pending += [(child, depth + _count_added_depth(node)) for child in get_children(node)]


def _count_added_depth(node: ExpressionNode) -> int:
    """Return the maximum depth of `node` once resolved: 3 for a protected power, n - 1 for MIN of n."""
    if isinstance(node, NameNode):
        return max(1, len(node.arguments) - 1)
    return 3 if isinstance(node, OperatorNode) and node.name == "**" else 1
