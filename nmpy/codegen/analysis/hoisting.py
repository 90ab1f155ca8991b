"""Finds statements whose result is the same at every call, or is needed only for tables, and guards them."""

from collections import defaultdict
from collections.abc import Callable, Container

from nmpy.codegen.analysis.data_flow import DefiniteAssignment, Liveness
from nmpy.codegen.names import INPUTS_CHANGED, REPORTING
from nmpy.model.ir.nodes import Block, Draw, Exit, If, Return, Statement, Symbol, SymbolKind, Write
from nmpy.model.ir.tree import (
    collect_block_reads,
    collect_targets,
    contains_statement,
    has_computed_index,
    iter_assignments,
    map_blocks,
)


def find_invariant_statements(
    block: Block, is_constant: Callable[[Symbol], bool], pinned: Container[Symbol]
) -> set[int]:
    """Return the indices of the top-level statements of `block` that would repeat their last result.

    `is_constant` classifies the cells that `block` reads but does not assign. Assignments to `pinned` cells
    are never invariant. Skipping the returned statements, or moving them all to the front, changes no other
    statement's inputs.
    """
    inputs = [collect_block_reads((statement,)) for statement in block]
    outputs = [collect_targets((statement,)) for statement in block]
    writers: dict[Symbol, list[int]] = defaultdict(list)
    for index, written in enumerate(outputs):
        for target in written:
            writers[target].append(index)
    recursive = DefiniteAssignment(block).recursive
    first_return_index = next(
        (index for index, s in enumerate(block) if contains_statement((s,), Return)), len(block)
    )

    def can_be_invariant(index: int) -> bool:
        return (
            _is_pure_computation(block[index])
            and not any(target in pinned or target in recursive for target in outputs[index])
            and all(is_constant(read) for read in inputs[index] if read not in writers)
        )

    invariant = set(filter(can_be_invariant, range(first_return_index)))
    while True:
        varying = {target for target, indices in writers.items() if not invariant.issuperset(indices)}
        for index in set(range(len(block))) - invariant:  # these must read final values only
            varying |= {read for read in inputs[index] if read in writers and writers[read][-1] > index}
        rejected = {index for index in invariant if not varying.isdisjoint(inputs[index] | outputs[index])}
        if not rejected:
            return invariant
        invariant -= rejected


def _is_pure_computation(statement: Statement) -> bool:
    block = (statement,)
    return not (
        contains_statement(block, Write)
        or can_change_inputs(block)
        or (isinstance(statement, If) and statement.condition == REPORTING)
        or any(has_computed_index(assignment.target) for assignment in iter_assignments(block))
    )


def wrap_invariant_statements(block: Block, indices: Container[int]) -> Block:
    """Group the statements at `indices` under INPUTS_CHANGED, but not across a draw or data assignment."""
    guarded: list[Statement] = []
    hoisted: list[Statement] = []
    remaining: list[Statement] = []
    for index, statement in enumerate(block):
        (hoisted if index in indices else remaining).append(statement)
        if can_change_inputs((statement,)) or index == len(block) - 1:
            guarded += [If(INPUTS_CHANGED, tuple(hoisted)), *remaining] if hoisted else remaining
            hoisted, remaining = [], []
    return tuple(guarded)


def can_change_inputs(block: Block) -> bool:
    """Whether `block` draws random numbers or assigns to data items, which only simulation code does."""
    return contains_statement(block, Draw) or any(
        target.kind is not SymbolKind.VARIABLE for target in collect_targets(block)
    )


def wrap_table_statements(block: Block, liveness: Liveness) -> Block:
    """Put the statements that `liveness` does not need under REPORTING, as late as dependences allow."""
    guarded: list[Statement] = []
    deferred: Block = ()
    for statement in block:
        if not liveness.is_needed(statement):
            deferred += (statement,)
            continue
        if deferred and not _can_reorder(deferred, (statement,)):
            guarded.append(If(REPORTING, deferred))
            deferred = ()
        guarded.append(map_blocks(statement, lambda inner: wrap_table_statements(inner, liveness)))
    return (*guarded, If(REPORTING, deferred)) if deferred else tuple(guarded)


def _can_reorder(first: Block, second: Block) -> bool:
    return not (
        contains_statement(second, Draw, Exit, Return)
        or collect_targets(second) & (collect_block_reads(first) | collect_targets(first))
        or collect_targets(first) & collect_block_reads(second)
    )
