"""Activity analysis: the cells that carry tangents, for each choice of a kernel's active inputs."""

from collections.abc import Callable
from typing import NamedTuple

from nmpy.codegen.analysis.data_flow import Cells, DefiniteAssignment, InputFinder, find_dependents
from nmpy.codegen.analysis.routines import KernelRoutines
from nmpy.codegen.names import DADT, JACOBIAN, has_input_tangents
from nmpy.codegen.transform.tangents import find_continuous_inputs, find_differentiable_inputs
from nmpy.model.ir.nodes import Symbol, SymbolKind
from nmpy.model.ir.reachability import remove_simulation_code
from nmpy.model.ir.tree import collect_block_reads, collect_targets


class TangentRule(NamedTuple):
    """Where tangents start, and how assignments propagate them."""

    is_source: Callable[[Symbol], bool]
    find_inputs: InputFinder


def _has_engine_tangents(symbol: Symbol) -> bool:
    """Whether the engine reads or writes the tangents of `symbol` in every kernel."""
    return has_input_tangents(symbol) or (
        symbol.kind is SymbolKind.VARIABLE and symbol.name in (DADT, JACOBIAN)
    )


ETA_TANGENTS = TangentRule(_has_engine_tangents, find_differentiable_inputs)
THETA_AND_ETA_TANGENTS = TangentRule(
    lambda symbol: symbol.kind is SymbolKind.THETA or _has_engine_tangents(symbol), find_continuous_inputs
)


def find_active_cells(routines: KernelRoutines, rule: TangentRule) -> Cells:
    """Return the cells that may have nonzero tangents."""
    block = tuple(statement for name, b in routines.blocks.items() if name != "jacobian" for statement in b)
    return find_dependents(block, rule.is_source, rule.find_inputs).union(
        filter(_has_engine_tangents, collect_targets(block))
    )


def has_untracked_effects(needed: KernelRoutines, active: Cells) -> bool:
    """Whether an `active` cell may change the likelihood through a value of which the engine has no tangents.

    Those are the results of $MIX, CORRL2, and assigned data items.
    """
    blocks = [remove_simulation_code(block) for name, block in needed.blocks.items() if name != "mix"]
    statements = tuple(statement for block in blocks for statement in block)
    mix_results = collect_targets(needed.get_block("mix")) & active
    reads_mix_results = any(mix_results & DefiniteAssignment(block).exposed for block in blocks) or (
        bool(mix_results) and any(cell.name == "MIXP" for cell in collect_block_reads(statements))
    )
    return reads_mix_results or any(
        target.kind is not SymbolKind.VARIABLE or (target.name == "CORRL2" and target in active)
        for target in collect_targets(statements)
    )
