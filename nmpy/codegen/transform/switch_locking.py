"""Rewrites the switches of $DES so that the engine can lock their modes during a step (see kernel.pxd).

With locked modes the right-hand side is smooth, so a step may pass a switch and then be shortened to it.
"""

from collections.abc import Set
from dataclasses import replace

from nmpy.codegen.analysis.data_flow import Cells, DefiniteAssignment, Liveness, find_dependents
from nmpy.codegen.analysis.switches import (
    INTEGER_SWITCHES,
    get_even_power_base,
    get_switch_argument,
    iter_block_operations,
)
from nmpy.codegen.names import PRIVATE_MARKER, T, is_amount, is_private
from nmpy.codegen.transform.partials import iter_differentiable_symbols
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Expression,
    If,
    Number,
    Operation,
    Statement,
    Symbol,
    SymbolKind,
    While,
)
from nmpy.model.ir.tree import (
    COMPARISONS,
    ONE,
    SWITCH_IS_SELECTED,
    SWITCH_MODE,
    ZERO,
    collect_block_reads,
    collect_cells,
    collect_targets,
    get_cell,
    has_guarded_subscript,
    make_operation,
    map_blocks,
    map_expressions,
    rewrite_expression,
)

# Receives the argument of the switch that SwitchTable.selected_index names, with its derivatives.
SELECTED_ARGUMENT = Symbol(SymbolKind.VARIABLE, PRIVATE_MARKER + "selected_argument")

# Values of SwitchKind in kernel.pxd.
_SIGN_KIND, _INTEGER_KIND = ZERO, ONE


def find_continuous_cells(block: Block) -> Cells:
    """Return T, the amounts, and the variables of `block` that may vary continuously with them."""
    return find_dependents(
        block,
        lambda symbol: symbol == T or is_amount(symbol),
        lambda assignment: set(map(get_cell, iter_differentiable_symbols(assignment.value))),
    ).union([T], filter(is_amount, collect_block_reads(block)))


def has_continuous_input(node: Expression, continuous: Set[Symbol]) -> bool:
    return not continuous.isdisjoint(map(get_cell, iter_differentiable_symbols(node)))


class SwitchLocker:
    """Handles the switches that can change `rates`, or a variable that persists after a call of `des`."""

    def __init__(self, des: Block, rates: list[Symbol]) -> None:
        exposure = DefiniteAssignment(des)
        persistent = {
            c for c in collect_targets(des) - (exposure.assigned - exposure.exposed) if not is_private(c)
        }
        self._liveness = Liveness(des, frozenset(persistent.union(map(get_cell, rates))))
        self._continuous = find_continuous_cells(des)
        self._amount_dependents = find_dependents(des, is_amount).union(filter(is_amount, self._continuous))
        self._loop_count = 0
        self.site_count = 0

    def list_switches(self) -> list[Operation]:
        """Return the switches whose argument varies between two events."""
        return [
            operation
            for operation in iter_block_operations(self._liveness.prune_block())
            if (argument := get_switch_argument(operation)) and self._is_varying(argument)
        ]

    def lock_switches(self) -> Block:
        """Return `des` with SWITCH_MODE in each such switch, and set `site_count`."""
        block = self._lock_block(self._liveness.block, ZERO)
        return (*(Assign(_make_loop_counter(index), ZERO) for index in range(self._loop_count)), *block)

    def _is_varying(self, node: Expression) -> bool:
        return has_continuous_input(node, self._continuous)

    def _lock_block(self, block: Block, iteration: Expression) -> Block:
        """`iteration` distinguishes the executions of `block` within one call."""
        locked: list[Statement] = []
        for statement in block:
            if not self._liveness.is_needed(statement):
                locked.append(statement)
            elif isinstance(statement, While):
                locked += self._lock_loop(statement)
            else:
                selections, statement = self._lock_expressions(statement, iteration)
                locked += [*selections, map_blocks(statement, lambda b: self._lock_block(b, iteration))]
        return tuple(locked)

    def _lock_loop(self, loop: While) -> Block:
        counter = _make_loop_counter(self._loop_count)
        self._loop_count += 1
        selections, locked = self._lock_expressions(loop, counter)
        before_condition = (Assign(counter, make_operation("+", counter, ONE)), *selections)
        body = self._lock_block(loop.body, counter) + tuple(map(_copy_statement, before_condition))
        return (*before_condition, map_blocks(locked, lambda _: body))

    def _lock_expressions(self, statement: Statement, iteration: Expression) -> tuple[Block, Statement]:
        """Return the statements that expose the switch arguments of `statement`, and its locked form."""
        selections: list[Statement] = []

        def add_site(argument: Expression, kind: Number) -> Expression:
            site = (Number(float(self.site_count)), iteration, kind)
            self.site_count += 1
            selection = Assign(SELECTED_ARGUMENT, argument, index=statement.index)
            selections.append(If(make_operation(SWITCH_IS_SELECTED, *site), (selection,)))
            return make_operation(SWITCH_MODE, *site, argument)

        def lock_node(node: Expression) -> Expression:
            base = get_even_power_base(node)
            if base and self._is_varying(base) and self._amount_dependents.isdisjoint(collect_cells(base)):
                add_site(base, _SIGN_KIND)
            argument = get_switch_argument(node)
            if argument is None or not self._is_varying(argument):
                return node
            assert isinstance(node, Operation)
            kind = _INTEGER_KIND if node.name in INTEGER_SWITCHES else _SIGN_KIND
            return _rewrite_with_mode(node, add_site(argument, kind))

        def lock_expression(node: Expression) -> Expression:
            if not isinstance(node, Operation):
                return rewrite_expression(node, lock_node)
            if not has_guarded_subscript(node):
                return lock_node(make_operation(node.name, *map(lock_expression, node.operands)))
            left = lock_expression(node.operands[0])
            start = len(selections)
            right = lock_expression(node.operands[1])
            if guarded := tuple(selections[start:]):
                guard = left if node.name == "AND" else make_operation("NOT", left)
                selections[start:] = [If(guard, guarded, index=statement.index)]
            return make_operation(node.name, left, right)

        locked = map_expressions(statement, lock_expression)
        return tuple(selections), locked


def _make_loop_counter(index: int) -> Symbol:
    return Symbol(SymbolKind.VARIABLE, f"{PRIVATE_MARKER}iteration{index}")


def _copy_statement(statement: Statement) -> Statement:
    """Liveness identifies statements by `id`, so none may occur twice."""
    return map_blocks(replace(statement), lambda block: tuple(map(_copy_statement, block)))


def _rewrite_with_mode(switch: Operation, mode: Expression) -> Expression:
    if switch.name in COMPARISONS:
        return make_operation(switch.name, mode, ZERO)
    first, second = switch.operands[0], switch.operands[-1]
    match switch.name:
        case "MIN" | "MAX":
            return make_operation(
                "SELECT", make_operation("<" if switch.name == "MAX" else ">", mode, ZERO), second, first
            )
        case "ABS":
            return make_operation(
                "SELECT", make_operation("<", mode, ZERO), make_operation("NEG", first), first
            )
        case "MOD":
            return make_operation("-", first, make_operation("*", second, mode))
    return mode
