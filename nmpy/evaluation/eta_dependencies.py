"""Static analysis of how the code uses each ETA, for the sampling methods.

A derivative describes one point, but a sample may fall where the code takes another branch.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.evaluation.engine_model import EngineModel
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Expression,
    If,
    Number,
    Operation,
    Symbol,
    SymbolKind,
    While,
    iter_statements,
    iter_symbols,
)
from nmpy.model.ir.reachability import ANALYSIS_CALL, ICALL
from nmpy.model.ir.tree import iter_assignments

_OPERATIONS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "AND": np.logical_and,
    "OR": np.logical_or,
}

_Values = dict[Symbol, Array]  # of scalars: one value per record; NaN where the data do not determine it


def find_read_etas(model: EngineModel, subpopulation: int) -> Mask:
    """Return a mask (subjects, ETAs), False only if the data exclude every use, as for an absent occasion."""
    code, record_count = model.problem.code, len(model.records)
    columns = zip(model.layout.columns, model.data.T, strict=True)
    constants = {Symbol(SymbolKind.DATA, label): column for label, column in columns}
    constants[ICALL] = np.full(record_count, ANALYSIS_CALL, dtype=float)
    constants[Symbol(SymbolKind.RESERVED, "MIXNUM")] = np.full(record_count, subpopulation, dtype=float)
    analysis = _ReadAnalysis(record_count, model.problem.eta_count)
    with np.errstate(all="ignore"):
        for block in code.record_blocks:
            analysis.visit_block(block, dict(constants), np.ones(record_count, dtype=bool))
    return np.logical_or.reduceat(analysis.is_read, model.dataset.starts[:-1])


def find_threshold_etas(model: EngineModel) -> list[int]:
    """The ETAs, from 0, at a fixed value of which the likelihood may jump, as in IF (ETA(1).GT.0).

    A test of a prediction, such as IF (IPRED.GT.0), does not count: it reads the amounts, or THETAs and
    several ETAs, and usually only guards a singular point.
    """
    code = model.problem.code
    inputs: dict[str, set[Symbol]] = defaultdict(set)
    tests: list[Expression] = []
    for statement in iter_statements(code.record_statements):
        if isinstance(statement, Assign):
            inputs[statement.target.name].update(iter_symbols(statement.value))
            tests += _find_truncations(statement.value)
        elif isinstance(statement, If | While):
            tests.append(statement.condition)
    threshold_etas: set[int] = set()
    for test in tests:
        sources = _find_sources(test, inputs)
        indices = (symbol.indices[0] for symbol in sources if symbol.kind is SymbolKind.ETA)
        etas = {int(index.value) - 1 for index in indices if isinstance(index, Number)}
        reads_state = any(
            symbol.kind is SymbolKind.AMOUNT or symbol == Symbol(SymbolKind.RESERVED, "F")
            for symbol in sources
        )
        if not reads_state and (
            len(etas) == 1 or all(symbol.kind is not SymbolKind.THETA for symbol in sources)
        ):
            threshold_etas |= etas
    return sorted(threshold_etas & set(model.layout.nonsmooth_etas))


def _find_truncations(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Operation):
        if expression.name in ("INT", "MOD"):
            yield expression
        for operand in expression.operands:
            yield from _find_truncations(operand)


def _find_sources(expression: Expression, inputs: dict[str, set[Symbol]]) -> set[Symbol]:
    """The symbols that the expression reads, directly or through variables."""
    sources: set[Symbol] = set()
    pending = set(iter_symbols(expression))
    while pending:
        symbol = pending.pop()
        sources.add(symbol)
        pending |= inputs[symbol.name] - sources
    return sources


class _ReadAnalysis:
    """Constant propagation over all records at once. `active` marks those on which code may run."""

    def __init__(self, record_count: int, eta_count: int) -> None:
        self.is_read = np.zeros((record_count, eta_count), dtype=bool)
        self._unknown = np.full(record_count, np.nan)

    def visit_block(self, block: Block, values: _Values, active: Mask) -> None:
        for statement in block:
            match statement:
                case Assign(target, value):
                    self._mark_reads(Operation("+", (value, *target.indices)), values, active)
                    if not target.indices:
                        previous = values.get(target, self._unknown)
                        values[target] = np.where(active, self._evaluate_expression(value, values), previous)
                case If(condition, then, otherwise):
                    self._mark_reads(condition, values, active)
                    result = self._evaluate_expression(condition, values)
                    self.visit_block(then, values, active & (result != 0))
                    self._clear_assigned_values(then, values, active & np.isnan(result))
                    self.visit_block(otherwise, values, active & (result != 1))
                    self._clear_assigned_values(otherwise, values, active & np.isnan(result))
                case While(condition, body):
                    self._clear_assigned_values(body, values, active)
                    self._mark_reads(condition, values, active)
                    self.visit_block(body, values, active)
                    self._clear_assigned_values(body, values, active)

    def _clear_assigned_values(self, block: Block, values: _Values, records: Mask) -> None:
        for target in {assignment.target for assignment in iter_assignments(block)} & values.keys():
            values[target] = np.where(records, np.nan, values[target])

    def _mark_reads(self, expression: Expression, values: _Values, active: Mask) -> None:
        if isinstance(expression, Operation):
            if expression.name == "*":
                for factor in expression.operands:
                    active = active & (self._evaluate_expression(factor, values) != 0)
            for operand in expression.operands:
                self._mark_reads(operand, values, active)
            return
        for symbol in iter_symbols(expression):
            if symbol.kind is SymbolKind.ETA:
                index = symbol.indices[0]
                self.is_read[active, int(index.value) - 1 if isinstance(index, Number) else slice(None)] = (
                    True
                )

    def _evaluate_expression(self, expression: Expression, values: _Values) -> Array:
        if isinstance(expression, Number):
            return np.full_like(self._unknown, expression.value)
        if isinstance(expression, Symbol):
            return values.get(expression, self._unknown)
        if expression.name not in _OPERATIONS:
            return self._unknown
        operands = [self._evaluate_expression(operand, values) for operand in expression.operands]
        return np.where(
            np.isnan(operands).any(axis=0), np.nan, reduce(_OPERATIONS[expression.name], operands)
        )
