"""Finds the ETAs that can change the likelihood while their derivatives are zero."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from nmpy.codegen import names
from nmpy.codegen.analysis.routines import KernelRoutines
from nmpy.model.ir.nodes import Assign, Expression, Operation, Symbol, SymbolKind, iter_statements
from nmpy.model.ir.reachability import remove_simulation_code
from nmpy.model.ir.tree import (
    PIECEWISE_CONSTANT_OPERATIONS,
    collect_cells,
    collect_reads,
    get_cell,
    get_constant_indices,
    list_expressions,
)
from nmpy.model.kinetics.compartments import Kinetics

# Operations that are piecewise constant in an operand. The protected functions lower to these.
_PIECEWISE = PIECEWISE_CONSTANT_OPERATIONS | {"MOD", "MIN", "MAX", "AT_LEAST_IN_SIZE", "AT_MOST_ONE"}
# Variables that the engine reads as flags, without derivatives, or as the time of a discontinuity.
_NONSMOOTH_OUTPUTS = frozenset({"F_FLAG", "CORRL2", "A_UFLG", "I_SS", "MTIME", "RPTO", "RPTON"})
_STATE = Symbol(SymbolKind.AMOUNT, "A")  # represents every value derived from the kinetic parameters


def find_nonsmooth_etas(routines: KernelRoutines, kinetics: Kinetics | None) -> tuple[int, ...]:
    """Return the 0-based ETAs that may reach a condition, subscript, COM, lag or piecewise function.

    The analysis is flow-insensitive, so it may report too many ETAs but never too few.
    """
    blocks = {name: remove_simulation_code(block) for name, block in routines.blocks.items()}
    needed = replace(routines, blocks=blocks).prune_blocks(routines.engine_cells)
    lags = {compartment.lag for compartment in kinetics.compartments} if kinetics else set()
    kinetic = (
        names.KINETIC_OUTPUTS | names.collect_compartment_parameters(kinetics) | {names.DADT, names.JACOBIAN}
    )
    inputs: dict[Symbol, set[Symbol]] = defaultdict(set)
    pending: set[Symbol] = set()
    for statement in (statement for block in needed.blocks.values() for statement in iter_statements(block)):
        if not isinstance(statement, Assign):
            pending |= collect_reads(statement)
            continue
        target = get_cell(statement.target)
        inputs[target] |= collect_reads(statement)
        if target.name in kinetic:
            inputs[_STATE].add(target)
        if target.name in _NONSMOOTH_OUTPUTS | lags | {"COM"}:
            pending.add(target)
        value, *indices = list_expressions(statement)
        pending.update(*map(collect_cells, (*indices, *_find_nonsmooth_operands(value))))
    reached: set[Symbol] = set()
    while pending:
        symbol = pending.pop()
        reached.add(symbol)
        is_state = names.is_amount(symbol) or (symbol.kind, symbol.name) == (SymbolKind.RESERVED, "F")
        pending |= inputs[_STATE if is_state else symbol] - reached
    return tuple(
        sorted(get_constant_indices(symbol)[0] - 1 for symbol in reached if symbol.kind is SymbolKind.ETA)
    )


def _find_nonsmooth_operands(node: Expression) -> Iterator[Expression]:
    if isinstance(node, Symbol):
        yield from node.indices
    elif isinstance(node, Operation) and node.name in _PIECEWISE:
        yield from node.operands
    elif isinstance(node, Operation):
        # Only derivatives contain SELECT, whose condition guards a singular point.
        for operand in node.operands[node.name == "SELECT" :]:
            yield from _find_nonsmooth_operands(operand)
