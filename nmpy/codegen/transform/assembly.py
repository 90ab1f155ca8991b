"""Assembles the blocks of a kernel's routines, and determines the cells that the engine reads."""

from nmpy.codegen import names
from nmpy.codegen.analysis.data_flow import filter_variables
from nmpy.codegen.analysis.routines import KernelRoutines, OdeSystem
from nmpy.codegen.names import DADT, ArrayShapes, Y, is_private
from nmpy.codegen.transform.ode_system import build_system
from nmpy.codegen.transform.switch_locking import SELECTED_ARGUMENT
from nmpy.codegen.transform.tangents import TangentTransform, make_tangent_variable
from nmpy.model.ir.nodes import Code, SymbolKind
from nmpy.model.ir.tree import (
    collect_block_reads,
    get_cell,
    get_constant_indices,
    iter_block_symbols,
)
from nmpy.model.kinetics.compartments import Kinetics


def assemble_routines(code: Code, kinetics: Kinetics | None, arrays: ArrayShapes) -> KernelRoutines:
    """Return the routines of lowered `code`, with dY/dEPS and without dead statements."""
    system = build_system(code, kinetics, arrays) if kinetics else OdeSystem()
    epsilons = sorted(
        (symbol for symbol in collect_block_reads(code.error) if symbol.kind is SymbolKind.EPS),
        key=get_constant_indices,
    )
    error = TangentTransform(code.error, epsilons, arrays)
    eps_derivatives = {
        get_constant_indices(eps)[0] - 1: make_tangent_variable(Y, eps) for eps in error.list_seeds(Y)
    }
    blocks = {
        "pk": code.pk,
        "prepare": system.prepare,
        "des": system.des,
        "jacobian": system.jacobian,
        "error": error.block,
        "mix": code.mix,
    }
    used = filter_variables(
        get_cell(symbol) for block in blocks.values() for symbol in iter_block_symbols(block)
    )
    public = frozenset(variable for variable in used if not is_private(variable) and variable.name != DADT)
    engine_names = collect_engine_names(kinetics)
    engine_cells = {variable for variable in public if variable.name in engine_names}
    engine_cells |= {*eps_derivatives.values(), *system.switch_times}
    engine_cells |= {SELECTED_ARGUMENT} if system.switch_site_count else set()
    present = {name: block for name, block in blocks.items() if block}
    if not system.is_linear:
        present["jacobian"] = system.jacobian  # the solver calls it even if it has no entries
    routines = KernelRoutines(present, system, eps_derivatives, frozenset(engine_cells), public)
    return routines.prune_blocks(routines.engine_cells | public)


def collect_engine_names(kinetics: Kinetics | None) -> frozenset[str]:
    """Return the names of all variables that the engine reads if the code defines them."""
    fixed_names = names.KINETIC_OUTPUTS | names.ERROR_OUTPUTS | names.MIX_OUTPUTS
    return fixed_names | names.collect_compartment_parameters(kinetics)
