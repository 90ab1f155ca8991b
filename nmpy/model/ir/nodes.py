"""The intermediate representation (IR) of abbreviated code: names are resolved and all values are doubles.

Nodes are immutable. Their repr is part of the keys of the kernel cache and of resume files.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from nmpy.common.errors import Position


class SymbolKind(Enum):
    """The category of a resolved name."""

    THETA = auto()
    ETA = auto()
    EPS = auto()
    OMEGA = auto()
    SIGMA = auto()
    DATA = auto()  # named by its label in the data set; in $MIX, an index selects an observation record
    AMOUNT = auto()  # A(n)
    RESERVED = auto()  # supplied by the engine: NEWIND, ICALL, F, T, MPAST(n) and so on
    VARIABLE = auto()  # assigned by the code, including Y, DADT(n), A_0(n), COM(n) and the like


@dataclass(frozen=True, slots=True)
class Number:
    value: float


@dataclass(frozen=True, slots=True)
class Symbol:
    kind: SymbolKind
    name: str
    indices: tuple["Expression", ...] = ()  # counted from 1; a constant index is a Number


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator (+ - * / ** NEG == != < <= > >= AND OR NOT) or a built-in function by its generic name."""

    name: str
    operands: tuple["Expression", ...]


Expression = Number | Symbol | Operation


@dataclass(frozen=True, slots=True)
class _IndexedStatement:
    """Lowering sets `index` to the statement's index in `iter_statements(code.all_statements)`.

    A kernel reports it as KernelFrame.statement_index. It is 0 before lowering and in generated statements.
    """

    index: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Assign(_IndexedStatement):
    target: Symbol
    value: Expression
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class If(_IndexedStatement):
    """ELSE IF is an If alone in `otherwise`."""

    condition: Expression
    then: "Block"
    otherwise: "Block" = ()
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class While(_IndexedStatement):
    condition: Expression
    body: "Block"
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Exit(_IndexedStatement):
    """EXIT n k: the model rejects these parameter values."""

    level: int
    user_code: int
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Return(_IndexedStatement):
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Draw(_IndexedStatement):
    """CALL RANDOM(source, R), which assigns to the variable R, or CALL SIMETA(ETA) or SIMEPS(EPS)."""

    routine: str
    source: int = 1
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Write(_IndexedStatement):
    """WRITE or PRINT, with whole arrays expanded to their elements."""

    file: str  # as OPEN names it, else fort.N; empty for the console
    items: tuple[Expression | str, ...]
    position: Position | None = field(default=None, compare=False, repr=False)
    edit_descriptor: str = field(default="", repr=False)  # empty for list-directed output


Statement = Assign | If | While | Exit | Return | Draw | Write
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Code:
    """A problem's code records. They share one set of variables."""

    pk: Block = ()
    des: Block = ()
    error: Block = ()  # $ERROR, or $PRED for a model without kinetics
    mix: Block = ()
    arrays: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the shape of every variable that takes indices
    theta_count: int = 0  # given only if the code computes a subscript of THETA
    dose_items: tuple[str, ...] = ()  # the labels that DOSREC indexes; given only if the code reads it
    # The SAVE variables, which keep each record's value between copying passes. No kernel depends on them.
    saved_variables: tuple[Symbol, ...] = field(default=(), repr=False)

    @property
    def record_blocks(self) -> tuple[Block, ...]:
        """The blocks that run for data records, in order of execution. $MIX runs once per subject."""
        return self.pk, self.des, self.error

    @property
    def record_statements(self) -> Block:
        """The concatenation of `record_blocks`."""
        return sum(self.record_blocks, ())

    @property
    def all_statements(self) -> Block:
        """The concatenation of all blocks, in the order in which statements are indexed."""
        return self.record_statements + self.mix


def iter_statements(block: Block) -> Iterator[Statement]:
    """Yield every statement of `block`, nested ones included, in source order."""
    for statement in block:
        yield statement
        if isinstance(statement, If):
            yield from iter_statements(statement.then + statement.otherwise)
        elif isinstance(statement, While):
            yield from iter_statements(statement.body)


def iter_symbols(expression: Expression) -> Iterator[Symbol]:
    """Yield every symbol that `expression` reads, those in indices included."""
    if isinstance(expression, Symbol):
        yield expression
        for index in expression.indices:
            yield from iter_symbols(index)
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from iter_symbols(operand)
