"""The values of ICALL and of COMACT with which a statement can be reached."""

import operator
from collections import defaultdict
from collections.abc import Generator, Iterator

from nmpy.model.ir.nodes import (
    Block,
    Exit,
    Expression,
    If,
    Number,
    Operation,
    Return,
    Statement,
    Symbol,
    SymbolKind,
    While,
)
from nmpy.model.ir.tree import map_blocks

CallValues = frozenset[int]

ICALL = Symbol(SymbolKind.RESERVED, "ICALL")
ANALYSIS_CALL = 2
PHASE_CALLS = frozenset({0, 1, 3})  # start of the run, start of a problem, end of a problem
ESTIMATION_CALLS = PHASE_CALLS | {ANALYSIS_CALL}
SIMULATION_CALLS = frozenset({4, 5})
ALL_CALLS = frozenset(range(7))

COMPARISON_FUNCTIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COMACT = Symbol(SymbolKind.RESERVED, "COMACT")
_COMACT_VALUES = frozenset(range(4))


def split_calls(
    condition: Expression, calls: CallValues, variable: Symbol = ICALL
) -> tuple[CallValues, CallValues]:
    """Return the values of `variable` in `calls` for which `condition` may be true, and may be false."""
    match condition:
        case Operation("NOT", (inner,)):
            true_values, false_values = split_calls(inner, calls, variable)
            return false_values, true_values
        case Operation("AND" | "OR" as name, operands):
            (true_values, false_values), (right_true, right_false) = (
                split_calls(o, calls, variable) for o in operands
            )
            if name == "AND":
                return true_values & right_true, false_values | right_false
            return true_values | right_true, false_values & right_false
        case Operation(name, (left, Number(value))) if left == variable:
            true_values = frozenset(call for call in calls if COMPARISON_FUNCTIONS[name](call, value))
            return true_values, calls - true_values
        case Operation(name, (Number(value), right)) if right == variable:
            true_values = frozenset(call for call in calls if COMPARISON_FUNCTIONS[name](value, call))
            return true_values, calls - true_values
    return calls, calls


def trace_calls(block: Block) -> Iterator[tuple[Statement, CallValues]]:
    """Yield each statement of `iter_statements(block)`, with the values of ICALL that may reach it."""
    return _trace_values(block, ALL_CALLS, ICALL)


def remove_simulation_code(block: Block) -> Block:
    """Return the statements of `block` that ESTIMATION_CALLS may reach, without the IFs that they decide."""
    reaching: dict[int, CallValues] = defaultdict(frozenset)  # keyed by the id of the statement
    for statement, calls in _trace_values(block, ESTIMATION_CALLS, ICALL):
        reaching[id(statement)] |= calls

    def prune_block(inner: Block) -> Block:
        retained: list[Statement] = []
        for statement in inner:
            calls = reaching[id(statement)]
            if calls and isinstance(statement, If):
                true_calls, false_calls = split_calls(statement.condition, calls)
                if not (true_calls and false_calls):
                    retained += prune_block(statement.then if true_calls else statement.otherwise)
                    continue
            if calls:
                retained.append(map_blocks(statement, prune_block))
        return tuple(retained)

    return prune_block(block)


def find_copying_statements(block: Block) -> list[Statement]:
    """Return the statements that run only in a copying pass, that is, with a positive COMACT."""
    traced = _trace_values(block, _COMACT_VALUES, _COMACT)
    return [statement for statement, values in traced if values and 0 not in values]


def _trace_values(
    block: Block, values: CallValues, variable: Symbol
) -> Generator[tuple[Statement, CallValues], None, CallValues]:
    """Returns the values of `variable` that may reach the end of the block."""
    for statement in block:
        yield statement, values
        if isinstance(statement, If):
            true_values, false_values = split_calls(statement.condition, values, variable)
            values = yield from _trace_values(statement.then, true_values, variable)
            values |= yield from _trace_values(statement.otherwise, false_values, variable)
        elif isinstance(statement, While):
            true_values, _ = split_calls(statement.condition, values, variable)
            yield from _trace_values(statement.body, true_values, variable)
        elif isinstance(statement, Return | Exit):
            values = frozenset()
    return values
