"""Generates the Cython source of a model's kernel, and its layout."""

from dataclasses import replace

from nmpy.codegen.analysis import model_properties
from nmpy.codegen.analysis.data_flow import Cells, Liveness, compute_joint_liveness
from nmpy.codegen.analysis.invariant_guards import insert_guards
from nmpy.codegen.analysis.mu_references import MuReferences, find_mu_references
from nmpy.codegen.analysis.nonsmooth_etas import find_nonsmooth_etas
from nmpy.codegen.analysis.routines import KernelRoutines
from nmpy.codegen.emit.enclosure_emitter import EnclosureEmitter
from nmpy.codegen.emit.routine_emitter import RoutineEmitter, emit_module
from nmpy.codegen.emit.segment import RoutineRequirements
from nmpy.codegen.emit.storage import FrameStorage
from nmpy.codegen.names import DADT, DOSE_ITEM_PREFIX, ArrayShapes, T, is_amount
from nmpy.codegen.transform.activity import (
    ETA_TANGENTS,
    THETA_AND_ETA_TANGENTS,
    TangentRule,
    find_active_cells,
    has_untracked_effects,
)
from nmpy.codegen.transform.assembly import assemble_routines, collect_engine_names
from nmpy.codegen.transform.lowering import lower_code
from nmpy.codegen.transform.switch_locking import SELECTED_ARGUMENT
from nmpy.engine.core.layout import ABSENT, KernelLayout
from nmpy.model.ir.nodes import Code, Symbol, SymbolKind
from nmpy.model.ir.tree import collect_block_reads, collect_targets, get_cell, iter_block_symbols
from nmpy.model.kinetics.compartments import Kinetics


def generate_kernel(
    code: Code, kinetics: Kinetics | None, *, with_theta_tangents: bool = False
) -> tuple[str, KernelLayout]:
    """Return the Cython source and the layout of the kernel. The arguments are those of `compile_model`.

    Raises InputError for code that cannot be compiled. No name or text from `code` appears in the source.
    """
    code, arrays = lower_code(code, kinetics)
    routines = assemble_routines(code, kinetics, arrays)
    guarded = insert_guards(routines, kinetics)
    columns = _list_columns(code, routines)
    tangent_rule = THETA_AND_ETA_TANGENTS if with_theta_tangents else ETA_TANGENTS
    active = find_active_cells(routines, tangent_rule)
    public = {variable.name for variable in routines.table_cells} | arrays.shapes.keys() - {DADT}
    engine_duals = {
        Symbol(SymbolKind.VARIABLE, name) for name in collect_engine_names(kinetics)
    } | routines.engine_cells
    storage = FrameStorage(arrays, columns, code.theta_count, active | engine_duals)
    slots = {name: storage.allocate_slot(Symbol(SymbolKind.VARIABLE, name)) for name in sorted(public)}
    eps_derivative_indices = {
        eps: storage.allocate_slot(derivative).index for eps, derivative in routines.eps_derivatives.items()
    }
    switch_time_indices = tuple(
        storage.allocate_slot(switch).index for switch in routines.system.switch_times
    )

    bodies = _emit_bodies(replace(routines, blocks=guarded.blocks), storage, active, tangent_rule)
    mu_references = find_mu_references(
        replace(routines, blocks={**routines.blocks, "error": code.error}), code.theta_count
    )
    site_count = routines.system.switch_site_count
    if site_count:
        local_storage = FrameStorage(arrays, columns, code.theta_count, ())
        bodies["enclose"] = EnclosureEmitter(routines.system.enclosure, storage, local_storage).emit_body()
    if mu_references.block:
        bodies["mu_values"] = _emit_mu_body(mu_references, arrays, columns, code.theta_count)

    needed = routines.prune_blocks(routines.engine_cells)
    carried_slots = (
        slot
        for variable in model_properties.find_carried_cells(routines)
        for slot in storage.list_element_slots(variable)
    )
    des_cells = (collect_targets(code.des) - collect_targets(code.pk + code.error)) & routines.table_cells
    return emit_module(bodies), KernelLayout(
        columns=columns,
        scalar_count=storage.scalar_count,
        dual_count=storage.dual_count,
        slots=slots,
        eps_derivative_indices=eps_derivative_indices,
        is_linear=routines.system.is_linear,
        jacobian_pattern=routines.system.jacobian_entries,
        switch_time_indices=switch_time_indices,
        switch_site_count=site_count,
        switch_argument_index=storage.allocate_slot(SELECTED_ARGUMENT).index if site_count else ABSENT,
        guarded_columns=tuple(
            index for index, label in enumerate(columns) if label in guarded.guarded_labels
        ),
        system_varies=guarded.system_varies,
        des_is_read=model_properties.is_des_output_read(code),
        des_slots=tuple(
            sorted(slot for variable in des_cells for slot in storage.list_element_slots(variable))
        ),
        des_reads_time=T in collect_block_reads(needed.get_block("des")),
        pk_reads_amounts=any(map(is_amount, collect_block_reads(needed.get_block("pk")))),
        error_has_side_effects=model_properties.has_error_side_effects(needed, kinetics),
        carried_variables=tuple(sorted(carried_slots)),
        reads_variances=model_properties.uses_variances(needed),
        nonsmooth_etas=find_nonsmooth_etas(routines, kinetics),
        mu_etas=mu_references.etas,
        mu_thetas=mu_references.thetas,
        kinetic_thetas=tuple(
            sorted(model_properties.find_kinetic_thetas(needed, kinetics, code.theta_count))
        ),
        has_theta_tangents=with_theta_tangents,
        has_untracked_theta_effects=with_theta_tangents and has_untracked_effects(needed, active),
    )


def _list_columns(code: Code, routines: KernelRoutines) -> tuple[str, ...]:
    used = iter_block_symbols(code.all_statements + routines.get_block("prepare"))
    labels = (
        s.name.removeprefix(DOSE_ITEM_PREFIX)
        for s in used
        if s.kind is SymbolKind.DATA or s.name.startswith(DOSE_ITEM_PREFIX)
    )
    return tuple(dict.fromkeys(("DV", *labels)))


def _emit_bodies(
    routines: KernelRoutines, storage: FrameStorage, active: Cells, tangent_rule: TangentRule
) -> dict[str, list[str]]:
    differentiated = {name: block for name, block in routines.blocks.items() if name != "jacobian"}
    tangent_liveness = compute_joint_liveness(
        differentiated,
        routines.collect_outputs(routines.engine_cells),
        tangent_rule.find_inputs,
        effects=False,
    )
    value_liveness = routines.compute_liveness(routines.engine_cells | routines.table_cells)
    return {
        name: RoutineEmitter(
            storage,
            RoutineRequirements(
                value_liveness[name], tangent_liveness.get(name), lambda s: get_cell(s) in active
            ),
        ).emit_body()
        for name in routines.blocks
    }


def _emit_mu_body(
    mu_references: MuReferences, arrays: ArrayShapes, columns: tuple[str, ...], theta_count: int
) -> list[str]:
    requirements = RoutineRequirements(
        Liveness(mu_references.block, frozenset(collect_targets(mu_references.block))), None, lambda _: False
    )
    return RoutineEmitter(FrameStorage(arrays, columns, theta_count, ()), requirements).emit_body(
        use_local_scalars=True
    )
