"""Properties of a model that the engine relies on: carried variables, side effects and THETA dependences.

A parameter named `needed` holds routines pruned to the cells that the engine reads.
"""

from collections.abc import Iterable

from nmpy.codegen import names
from nmpy.codegen.analysis.data_flow import (
    Cells,
    DefiniteAssignment,
    compute_joint_liveness,
    find_carried_variables,
)
from nmpy.codegen.analysis.hoisting import can_change_inputs
from nmpy.codegen.analysis.routines import KernelRoutines
from nmpy.model.ir.nodes import Code, Exit, Symbol, SymbolKind, Write
from nmpy.model.ir.reachability import remove_simulation_code
from nmpy.model.ir.tree import collect_block_reads, collect_targets, contains_statement, get_constant_indices
from nmpy.model.kinetics.compartments import Kinetics


def find_carried_cells(routines: KernelRoutines) -> Cells:
    """Return the variables that code, engine or a table may read before this subject assigns them."""
    blocks = [routines.get_block(name) for name in ("pk", "error", "mix")]
    pk, error, mix = map(DefiniteAssignment, blocks)
    system = routines.get_block("prepare") + routines.get_block("des")
    assigned = set().union(*map(collect_targets, blocks))
    read_before_assigned = (
        pk.exposed | mix.exposed | (DefiniteAssignment(system).exposed | error.exposed) - pk.assigned
    )
    read_before_assigned |= assigned - pk.assigned - error.assigned - mix.assigned
    carried = read_before_assigned & (assigned | collect_targets(system)) & routines.table_cells
    return frozenset(cell for cell in carried if cell.name not in names.ENGINE_INITIALISED)


def is_des_output_read(code: Code) -> bool:
    """Whether $PK, $ERROR or a later call of $DES may read a variable that $DES assigns."""
    exposed = DefiniteAssignment(code.pk).exposed | DefiniteAssignment(code.error).exposed
    carried = {cell for cell in find_carried_variables(code.des) if cell.name != names.DADT}
    return bool(carried or exposed & collect_targets(code.des))


def has_error_side_effects(needed: KernelRoutines, kinetics: Kinetics | None) -> bool:
    """Whether estimation must run $ERROR on non-observation records. Simulation always does."""
    error = remove_simulation_code(needed.get_block("error"))
    if (
        contains_statement(error, Exit, Write)
        or can_change_inputs(error)
        or names.RPTO in collect_targets(error)
    ):
        return True
    live_between_calls = needed.engine_cells - DefiniteAssignment(error).assigned | _collect_kinetic_cells(
        needed, kinetics
    )
    exposed = (cell for block in needed.blocks.values() for cell in DefiniteAssignment(block).exposed)
    return not collect_targets(error).isdisjoint(live_between_calls.union(exposed))


def uses_variances(needed: KernelRoutines) -> bool:
    """Whether `needed` reads OMEGA or SIGMA."""
    reads = (read for block in needed.blocks.values() for read in collect_block_reads(block))
    return any(read.kind in (SymbolKind.OMEGA, SymbolKind.SIGMA) for read in reads)


def find_kinetic_thetas(needed: KernelRoutines, kinetics: Kinetics | None, theta_count: int) -> set[int]:
    """Return the 0-based indices of the THETAs that may change F: through the amounts or a scale."""
    outputs = needed.collect_outputs(_collect_kinetic_cells(needed, kinetics))
    inputs = [
        cell
        for liveness in compute_joint_liveness(needed.blocks, outputs, effects=False).values()
        for cell in liveness.live_at_entry
    ]
    if any(cell.name == "MIXP" for cell in inputs):
        inputs += collect_block_reads(needed.get_block("mix"))
    return collect_theta_indices(inputs, theta_count)


def collect_theta_indices(cells: Iterable[Symbol], theta_count: int) -> set[int]:
    """Return the 0-based indices of the THETAs in `cells`; all `theta_count` for a computed subscript."""
    return {
        number - 1
        for cell in cells
        if cell.kind is SymbolKind.THETA
        for number in get_constant_indices(cell) or range(1, theta_count + 1)
    }


def _collect_kinetic_cells(routines: KernelRoutines, kinetics: Kinetics | None) -> Cells:
    kinetic = names.KINETIC_OUTPUTS | names.collect_compartment_parameters(kinetics)
    return frozenset(cell for cell in routines.engine_cells if cell.name in kinetic)
