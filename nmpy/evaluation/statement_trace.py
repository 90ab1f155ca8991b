"""Interprets the code for one record, to find the executed statements and the values that they read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from math import isfinite
from typing import Any

import numpy as np

from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Expression,
    If,
    Number,
    Statement,
    Symbol,
    SymbolKind,
    While,
    iter_symbols,
)

NamedValues = Mapping[str, float]  # by names such as CL and THETA(1)

_Functions = dict[str, Callable[..., Any]]
_UNARY: _Functions = {"NEG": np.negative, "NOT": np.logical_not, "ABS": np.abs, "INT": np.trunc}
_UNARY |= {"EXP": np.exp, "LOG": np.log, "LOG10": np.log10, "SQRT": np.sqrt}
_BINARY: _Functions = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
_BINARY |= {"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater}
_BINARY |= {">=": np.greater_equal, "AND": np.logical_and, "OR": np.logical_or}
_BINARY |= {"MIN": np.minimum, "MAX": np.maximum, "MOD": np.fmod}


@dataclass(frozen=True)
class TraceEntry:
    """One executed statement."""

    statement: Statement
    target: str  # empty unless it is an assignment
    values: NamedValues  # known values of the target, then of the symbols read or tested

    @property
    def is_nonfinite(self) -> bool:
        return not isfinite(self.values.get(self.target, 0))


class StatementTrace:
    """The statements executed on one record, in `entries`.

    `final_values` holds the variables after the engine's run. It supplies what `known_values` cannot
    determine, such as a loop's result or a value from a previous record. A branch with an unknown condition
    counts as executed.
    """

    def __init__(self, known_values: NamedValues, final_values: NamedValues) -> None:
        self.known_values, self.final_values = dict(known_values), final_values
        self.entries: list[TraceEntry] = []

    def trace_block(
        self, block: Block, *, is_certain: bool = True, condition_symbols: tuple[Symbol, ...] = ()
    ) -> None:
        """Append the entries of `block`. `is_certain` is False where it may not have been executed."""
        for statement in block:
            match statement:
                case Assign():
                    self._trace_assignment(statement, is_certain)
                case If(condition, then, otherwise):
                    self._add_entry(statement, iter_symbols(condition))
                    condition_value = self._evaluate_expression(condition) if is_certain else None
                    branches = (
                        (then, otherwise)
                        if condition_value is None
                        else (then if condition_value else otherwise,)
                    )
                    for branch in branches:
                        self.trace_block(
                            branch,
                            is_certain=condition_value is not None,
                            condition_symbols=(*condition_symbols, *iter_symbols(condition)),
                        )
                case While(condition, body):
                    self._add_entry(statement, iter_symbols(condition))
                    if not is_certain or self._evaluate_expression(condition) != 0:
                        self.trace_block(body, is_certain=False, condition_symbols=condition_symbols)
                case _:
                    self._add_entry(statement, condition_symbols)

    def find_last_assignment(self, name: str) -> TraceEntry | None:
        """Return the last entry that assigns `name`, or None."""
        return _find_last_assignment(self.entries, name)

    def find_nonfinite_origin(self, entry: TraceEntry) -> TraceEntry:
        """Return the entry that produced the NaN or infinity that `entry` holds or reads, else `entry`."""
        while True:
            previous_entries = self.entries[
                : next(index for index, candidate in enumerate(self.entries) if candidate is entry)
            ]
            assert isinstance(entry.statement, Assign)
            sources = (
                _find_last_assignment(previous_entries, name)
                for name in map(self._format_key, iter_symbols(entry.statement.value))
            )
            source = next((candidate for candidate in sources if candidate and candidate.is_nonfinite), None)
            if source is None:
                return entry
            entry = source

    def _trace_assignment(self, statement: Assign, is_certain: bool) -> None:
        target = self._format_key(statement.target)
        value = self._evaluate_expression(statement.value) if is_certain else None
        read = self._get_known_values(
            [*_iter_subscript_symbols(statement.target), *iter_symbols(statement.value)]
        )
        self.known_values.pop(target, None)
        if value is not None or target in self.final_values:
            self.known_values[target] = self.final_values[target] if value is None else value
        read.pop(target, None)
        self.entries.append(TraceEntry(statement, target, self._get_known_values([statement.target]) | read))

    def _add_entry(self, statement: Statement, read: Iterable[Symbol]) -> None:
        self.entries.append(TraceEntry(statement, "", self._get_known_values(read)))

    def _get_known_values(self, read: Iterable[Symbol]) -> dict[str, float]:
        return {
            key: self.known_values[key] for key in map(self._format_key, read) if key in self.known_values
        }

    def _format_key(self, symbol: Symbol) -> str:
        indices = (self._evaluate_expression(index) for index in symbol.indices)
        subscripts = ",".join("?" if index is None else f"{np.trunc(index):.0f}" for index in indices)
        return f"{symbol.name}({subscripts})" if subscripts else symbol.name

    def _evaluate_expression(self, expression: Expression) -> float | None:
        if isinstance(expression, Number):
            return expression.value
        if isinstance(expression, Symbol):
            return (
                0.0
                if expression.kind is SymbolKind.EPS
                else self.known_values.get(self._format_key(expression))
            )
        name = expression.name
        operands = [
            value for value in map(self._evaluate_expression, expression.operands) if value is not None
        ]
        if len(operands) < len(expression.operands) or name not in _UNARY | _BINARY:
            return None
        with np.errstate(all="ignore"):
            return float(_UNARY[name](*operands) if name in _UNARY else reduce(_BINARY[name], operands))


def _find_last_assignment(entries: list[TraceEntry], name: str) -> TraceEntry | None:
    return next((entry for entry in reversed(entries) if entry.target == name), None)


def _iter_subscript_symbols(symbol: Symbol) -> Iterator[Symbol]:
    return (inner for index in symbol.indices for inner in iter_symbols(index))
