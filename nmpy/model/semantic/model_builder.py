"""Checks a problem's code records and combines them into one model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nmpy.common.errors import Diagnostic
from nmpy.control.code.abbreviated_record import read_abbreviations
from nmpy.control.code.record_options import ModelSpec, SubroutinesSpec, read_model_spec, read_subroutines
from nmpy.control.code.record_parser import parse_code
from nmpy.control.code.statement_text import split_statements
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.records import ControlRecord
from nmpy.model.ir.nodes import Assign, Block, Code, Number, Symbol, SymbolKind
from nmpy.model.ir.reachability import find_copying_statements
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import classify_data_reads, find_used_indices, iter_read_symbols
from nmpy.model.kinetics import advans
from nmpy.model.kinetics.builder import KineticsBuilder, build_compartment_rules
from nmpy.model.kinetics.compartments import Kinetics
from nmpy.model.kinetics.layout import CompartmentLayout, build_compartment_layout
from nmpy.model.kinetics.notices import find_kinetics_notices
from nmpy.model.semantic.context import CODE_RECORDS, CheckedModel, CodeContext
from nmpy.model.semantic.reserved_names import PARAMETER_KINDS
from nmpy.model.semantic.scope import MAX_PARAMETERS, CodeScope
from nmpy.model.semantic.statements import resolve_record

__all__ = ["CODE_RECORDS", "CheckedModel", "CodeContext", "build_model"]

_RecordsByName = Mapping[str, Sequence[ControlRecord]]  # by name; empty for a record that is absent
_PREDPP_RECORDS = ("PK", "DES", "ERROR")


def build_model(records: Sequence[ControlRecord], context: CodeContext) -> CheckedModel:
    """Return the checked model of the code `records`. Raise one InputError with all independent errors."""
    records_by_name: dict[str, list[ControlRecord]] = defaultdict(list)
    for record in records:
        records_by_name[record.name].append(record)
    errors = ErrorCollector()
    for record in records_by_name["INFN"]:
        if any(split_statements(record.lines)):
            errors.add_error("$INFN is not supported", record.position)
    subroutines = read_subroutines(records_by_name["SUBROUTINES"], records_by_name["TOL"], errors)
    model = read_model_spec(records_by_name["MODEL"], errors) if records_by_name["MODEL"] else None
    layout = None
    with errors.collect_errors():
        layout = _select_layout(records_by_name, subroutines, model, context)
    scope = None
    with errors.collect_errors():
        scope = _build_scope(records_by_name, layout, context, errors)
    if scope is None or subroutines.advan in advans.DELAY_DIFFERENTIAL:
        errors.raise_errors()
    assert scope is not None
    code, kinetics = _resolve_code(scope, errors), None
    if layout:
        code, kinetics = _add_kinetics(code, layout, subroutines, model, scope, errors)
    if not errors:  # an invalid statement may be the missing definition
        _check_required(code, layout, scope, errors)
        _check_repetition(code, scope, errors)
    errors.raise_errors()
    return _summarise_model(code, kinetics, scope)


def _select_layout(
    records_by_name: _RecordsByName,
    subroutines: SubroutinesSpec,
    model: ModelSpec | None,
    context: CodeContext,
) -> CompartmentLayout | None:
    """Return the compartment layout, or None for $PRED. Raise InputError for an invalid set of records."""
    predpp = [record for name in _PREDPP_RECORDS for record in records_by_name[name]]
    if records_by_name["PRED"]:
        if predpp or subroutines.advan is not None:
            other = f"${predpp[0].name}" if predpp else f"ADVAN{subroutines.advan}"
            raise make_input_error(
                f"$PRED cannot be used together with {other}", records_by_name["PRED"][0].position
            )
        return None
    if not predpp:
        raise make_input_error("the problem has no model", context.position, "Add $PRED, or $PK and $ERROR.")
    layout = build_compartment_layout(subroutines, model, predpp[0].position)
    is_nonlinear = layout.advan in advans.GENERAL_NONLINEAR
    for name in ("DES" if is_nonlinear else "PK", "ERROR"):
        if not records_by_name[name]:
            raise make_input_error(f"ADVAN{layout.advan} needs a ${name} record", subroutines.position)
    if records_by_name["DES"] and not is_nonlinear and layout.advan != advans.MICHAELIS_MENTEN:
        hint = "For differential equations, choose ADVAN13."
        raise make_input_error(
            f"ADVAN{layout.advan} does not use $DES", records_by_name["DES"][0].position, hint
        )
    return layout


def _build_scope(
    records_by_name: _RecordsByName,
    layout: CompartmentLayout | None,
    context: CodeContext,
    errors: ErrorCollector,
) -> CodeScope:
    abbreviations = read_abbreviations(records_by_name["ABBREVIATED"], context.sizes, errors)
    record_names = ("PRED", "MIX") if records_by_name["PRED"] else (*_PREDPP_RECORDS, "MIX")
    sources = {
        name: parse_code(records_by_name[name], abbreviations.replacements, errors)
        for name in record_names
        if records_by_name[name]
    }
    return CodeScope(
        context, abbreviations, sources, None if records_by_name["PRED"] else layout.names if layout else ()
    )


def _resolve_code(scope: CodeScope, errors: ErrorCollector) -> Code:
    pk, des, error, pred, mix = (
        resolve_record(scope, name, errors) for name in (*_PREDPP_RECORDS, "PRED", "MIX")
    )
    declared = {
        name: declaration.shape
        for name, declaration in scope.abbreviations.declarations.items()
        if declaration.shape
    }
    common = {"COM": (scope.abbreviations.common_size,)} if scope.abbreviations.common_size > 0 else {}
    arrays = tuple(sorted((common | scope.arrays | declared).items()))
    read = list(iter_read_symbols(pk + des + error + pred + mix))
    has_computed_theta_index = any(
        s.kind is SymbolKind.THETA and not isinstance(s.indices[0], Number) for s in read
    )
    theta_count = (scope.get_parameter_count("THETA") or 0) if has_computed_theta_index else 0
    dose_items = tuple(scope.retained_labels) if any(s.name == "DOSREC" for s in read) else ()
    saved = _find_saved_variables((pk, des, error, pred), scope)
    return Code(pk, des, error + pred, mix, arrays, theta_count, dose_items, saved)


def _find_saved_variables(blocks: Sequence[Block], scope: CodeScope) -> tuple[Symbol, ...]:
    """The scalars and COM(n) that copying blocks assign, and the elements of COM up to COMSAV."""
    size = scope.abbreviations.saved_common_size
    if size < 0:
        return ()
    assigned = [
        statement.target
        for block in blocks
        for statement in find_copying_statements(block)
        if isinstance(statement, Assign) and statement.target.kind is SymbolKind.VARIABLE
    ]
    common = [target.indices[0] for target in assigned if target.name == "COM"]
    size = max([size, *(int(index.value) for index in common if isinstance(index, Number))])
    numbers = range(1, min(size, scope.arrays.get("COM", (0,))[0]) + 1)
    declared = scope.abbreviations.declarations
    return (
        *(Symbol(SymbolKind.VARIABLE, "COM", (Number(float(number)),)) for number in numbers),
        *dict.fromkeys(target for target in assigned if not target.indices and target.name not in declared),
    )


def _add_kinetics(
    code: Code,
    layout: CompartmentLayout,
    subroutines: SubroutinesSpec,
    model: ModelSpec | None,
    scope: CodeScope,
    errors: ErrorCollector,
) -> tuple[Code, Kinetics]:
    builder = KineticsBuilder(layout, subroutines, scope, code, errors)
    kinetics, code = builder.build_kinetics(), replace(code, des=builder.build_equations())
    if layout.advan == advans.MICHAELIS_MENTEN:
        code = replace(code, arrays=tuple(sorted((dict(code.arrays) | {"DADT": (1,)}).items())))
    if model and layout.advan in advans.MAMMILLARY_MODELS:
        scope.notices.append(Diagnostic(f"ADVAN{layout.advan} does not use $MODEL", model.position))
    elif model and model.initial_steady_state:
        assignment = Assign(
            Symbol(SymbolKind.VARIABLE, "I_SS"), Number(float(model.initial_steady_state)), model.position
        )
        code = replace(code, pk=(assignment, *code.pk))
    scope.notices += find_kinetics_notices(kinetics, code)
    return code, kinetics


def _check_required(
    code: Code, layout: CompartmentLayout | None, scope: CodeScope, errors: ErrorCollector
) -> None:
    required = [("MIX", code.mix, "NSPOP"), ("MIX", code.mix, "P"), ("DES", code.des, "DADT")]
    if scope.context.needs_prediction:
        required.append(("ERROR" if layout else "PRED", code.error, "Y"))
    for record, block, name in required:
        if record in scope.sources and all(
            statement.target.name != name for statement in iter_assignments(block)
        ):
            errors.add_error(f"${record} does not define {name}", scope.sources[record].position)
    for statement in iter_assignments(code.mix):
        is_valid = not isinstance(statement.value, Number) or statement.value.value in range(
            1, MAX_PARAMETERS + 1
        )
        if statement.target.name == "NSPOP" and not is_valid:
            errors.add_error(f"NSPOP is a whole number from 1 to {MAX_PARAMETERS}", statement.position)
    if code.mix and not errors:
        _check_mixture_probabilities(code, scope, errors)


def _check_repetition(code: Code, scope: CodeScope, errors: ErrorCollector) -> None:
    for statement in iter_assignments(code.all_statements):
        if statement.target.name == "RPTO" and ("PRED" not in scope.sources or scope.single_subject):
            errors.add_error("RPTO is supported only in $PRED, with population data", statement.position)
        elif statement.target.name == "PRDFL" and (
            statement.value != Number(1.0) or statement not in code.error
        ):
            errors.add_error("PRDFL is supported only as an unconditional PRDFL=1", statement.position)


def _check_mixture_probabilities(code: Code, scope: CodeScope, errors: ErrorCollector) -> None:
    count, position = _count_subpopulations(code), scope.sources["MIX"].position
    assigned_indices = find_used_indices(
        (statement.target for statement in iter_assignments(code.mix)), SymbolKind.VARIABLE, "P", count
    )
    for number in sorted(set(range(1, count + 1)) - assigned_indices)[:1]:
        errors.add_error(f"$MIX has {count} subpopulations but no P({number})", position)
    max_index = max(
        find_used_indices(iter_read_symbols(code.record_statements), SymbolKind.RESERVED, "MIXP", 0) | {0}
    )
    if max_index > count:
        errors.add_error(f"$MIX has {count} subpopulations, so there is no MIXP({max_index})", position)


def _count_subpopulations(code: Code) -> int:
    """Return the maximum NSPOP, or the length of P if NSPOP is computed."""
    values = [statement.value for statement in iter_assignments(code.mix) if statement.target.name == "NSPOP"]
    array_length = dict(code.arrays).get("P", (0,))[0]
    return max(
        (int(value.value) if isinstance(value, Number) else array_length for value in values), default=0
    )


def _summarise_model(code: Code, kinetics: Kinetics | None, scope: CodeScope) -> CheckedModel:
    read = list(iter_read_symbols(code.all_statements))
    targets = [statement.target for statement in iter_assignments(code.all_statements)]
    labels = {symbol.name for symbol in read if symbol.kind is SymbolKind.DATA}
    retained = scope.retained_labels
    labels |= {
        retained[number - 1]
        for number in find_used_indices(read, SymbolKind.RESERVED, "DOSREC", len(retained))
    }
    variables = {symbol.name for symbol in read + targets if symbol.kind is SymbolKind.VARIABLE}
    thetas, etas, epsilons = (
        find_used_indices(read, kind, name, scope.get_parameter_count(name))
        for name, kind in PARAMETER_KINDS.items()
    )
    return CheckedModel(
        code,
        kinetics,
        build_compartment_rules(kinetics) if kinetics else None,
        data_labels=frozenset(labels),
        assigned_labels=frozenset(symbol.name for symbol in targets if symbol.kind is SymbolKind.DATA),
        variables=frozenset({*variables, *dict(code.arrays), *scope.abbreviations.declarations}),
        replacements=scope.abbreviations.replacements | scope.renamed,
        single_subject=scope.single_subject,
        subpopulation_count=_count_subpopulations(code),
        thetas=thetas,
        etas=etas,
        epsilons=epsilons,
        record_usage=classify_data_reads(code, kinetics),
        notices=tuple(scope.notices),
    )
