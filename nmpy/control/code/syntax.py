"""The syntax tree of abbreviated code. Names are in upper case and not yet resolved."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nmpy.common.errors import Position


@dataclass(frozen=True, slots=True)
class LiteralNode:
    value: float | str
    position: Position


@dataclass(frozen=True, slots=True)
class NameNode:
    """A variable, an element of an array or a call of a function."""

    name: str
    arguments: tuple["ExpressionNode", ...]
    position: Position


@dataclass(frozen=True, slots=True)
class OperatorNode:
    name: str  # + - * / ** NEG == != < <= > >= AND OR NOT
    operands: tuple["ExpressionNode", ...]
    position: Position


ExpressionNode = LiteralNode | NameNode | OperatorNode


@dataclass(frozen=True)
class AssignmentNode:
    target: NameNode
    value: ExpressionNode
    position: Position


@dataclass(frozen=True)
class CommandNode:
    """EXIT, RETURN, CALL, WRITE, PRINT, OPEN, CLOSE or REWIND. A unit comes first among the arguments."""

    keyword: str
    arguments: tuple[ExpressionNode, ...]
    position: Position
    format_label: str = ""  # of WRITE: "1" for 1 and 991, "2" for 2 and 992, empty for *


@dataclass(frozen=True)
class ConditionalNode:
    """An IF block, or a DO WHILE block if `is_loop`."""

    condition: ExpressionNode
    position: Position
    is_loop: bool = False
    body: list["StatementNode"] = field(default_factory=list)
    otherwise: list["StatementNode"] = field(default_factory=list)


StatementNode = AssignmentNode | CommandNode | ConditionalNode


@dataclass
class ParsedCode:
    """The code of all records of one name."""

    position: Position
    statements: list[StatementNode] = field(default_factory=list)
    call_flag: int | None = None  # CALLFL
    allows_undefined: bool = False  # NM-TRAN stops checking names in a record that has verbatim code


def iter_statement_nodes(statements: list[StatementNode]) -> Iterator[StatementNode]:
    """Yield every statement, nested ones included, in source order."""
    for statement in statements:
        yield statement
        if isinstance(statement, ConditionalNode):
            yield from iter_statement_nodes(statement.body + statement.otherwise)


def iter_name_nodes(statements: list[StatementNode]) -> Iterator[NameNode]:
    """Yield every name that `statements` read or assign."""
    for statement in iter_statement_nodes(statements):
        match statement:
            case AssignmentNode():
                nodes: tuple[ExpressionNode, ...] = (statement.value, statement.target)
            case CommandNode():
                nodes = statement.arguments
            case ConditionalNode():
                nodes = (statement.condition,)
        for node in nodes:
            yield from _iter_expression_names(node)


def _iter_expression_names(node: ExpressionNode) -> Iterator[NameNode]:
    if isinstance(node, NameNode):
        yield node
    for child in get_children(node):
        yield from _iter_expression_names(child)


def get_children(node: ExpressionNode) -> tuple[ExpressionNode, ...]:
    if isinstance(node, LiteralNode):
        return ()
    return node.arguments if isinstance(node, NameNode) else node.operands
