"""Makes the implicit rules of abbreviated code explicit, so that later passes handle fewer cases."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from nmpy.codegen.analysis.data_flow import DefiniteAssignment, find_dependents
from nmpy.codegen.names import (
    DOSE_ITEM_PREFIX,
    ENGINE_INITIALISED,
    RANDOM_VALUE,
    ArrayShapes,
    has_input_tangents,
)
from nmpy.codegen.transform.phase_guards import guard_carried_variables
from nmpy.codegen.transform.tangents import find_differentiable_inputs
from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Code,
    Draw,
    Expression,
    Number,
    Operation,
    Statement,
    Symbol,
    SymbolKind,
)
from nmpy.model.ir.reachability import ANALYSIS_CALL, find_copying_statements, trace_calls
from nmpy.model.ir.tree import (
    ONE,
    ZERO,
    collect_targets,
    has_computed_index,
    iter_block_symbols,
    make_operation,
    map_blocks,
    rewrite_block,
)
from nmpy.model.kinetics.compartments import Kinetics

_SMALLZ = Number(2.8e-103)
_MAX_EXPONENT = Number(100.0)
_MAX_ROUNDED_ONE = Number(1 + 1e-8)
_NEGATIVE_BASE_TOLERANCE = Number(1e-6)  # bound on the solver error that makes the base of a power negative

# The protected functions that limit their argument, and those that apply a function to such a limit.
_LIMITS = {
    "PNP": ("MAX", _SMALLZ),
    "PNG": ("MAX", ZERO),
    "PHE": ("MIN", _MAX_EXPONENT),
}
_NO_LIMIT = 1e300
_OBSERVATION_DEFAULTS = dict.fromkeys(("F_FLAG", "MDVRES", "CDF_L", "CDF_LA", "RPTO", "RPTON"), 0.0) | {
    "YLO": -_NO_LIMIT,
    "YUP": _NO_LIMIT,
    "DV_LOQ": -_NO_LIMIT,
    "DV_LAQ": _NO_LIMIT,
}
_PROTECTED = {"PLOG": "PNP", "PLOG10": "PNP", "PEXP": "PHE", "PSQRT": "PNG"}


def lower_code(code: Code, kinetics: Kinetics | None) -> tuple[Code, ArrayShapes]:
    """Return `code` in basic operations, and its array shapes.

    Sets the `index` of each statement. Raises InputError for a computed subscript of DOSREC, or of THETA
    without $THETA.
    """
    arrays = _collect_array_shapes(code)
    statement_indices = count()

    def lower_block(block: Block, follows_solver: bool = False) -> Block:
        block = rewrite_block(
            _index_statements(block, statement_indices),
            lambda node: _resolve_subscripts(_lower_protected_function(node), code, arrays),
        )
        return rewrite_block(block, _guard_power_base) if follows_solver else block

    pk = lower_block(code.pk)
    des = lower_block(code.des, follows_solver=True)
    error = lower_block(code.error, follows_solver=kinetics is not None)
    mix = lower_block(code.mix)
    # NM-TRAN reads the records in this order, so a later record makes no variable random in an earlier one.
    in_pk, in_des, in_error = (
        _find_random(blocks, kinetics) for blocks in ([pk], [pk, des], [pk, des, error])
    )
    error = (
        _make_zero_initialisers(error, in_error - collect_targets(pk + des))
        + _make_observation_defaults(error, pk)
        + error
    )
    des = _make_zero_initialisers(des, in_des - collect_targets(pk)) + des
    pk = _make_zero_initialisers(pk, in_pk) + pk
    if kinetics:
        pk, error = guard_carried_variables(pk, error)
    return replace(code, pk=pk, des=des, error=error, mix=mix), arrays


def _collect_array_shapes(code: Code) -> ArrayShapes:
    used = iter_block_symbols(code.all_statements)
    computed = frozenset(s.name for s in used if s.kind is SymbolKind.VARIABLE and has_computed_index(s))
    return ArrayShapes(dict(code.arrays), computed)


def _resolve_subscripts(node: Expression, code: Code, arrays: ArrayShapes) -> Expression:
    match node:
        case Symbol(SymbolKind.RESERVED, "DOSREC", (Number(item_number),)):
            return Symbol(SymbolKind.RESERVED, DOSE_ITEM_PREFIX + code.dose_items[int(item_number) - 1])
        case Symbol(SymbolKind.RESERVED, "DOSREC"):
            raise InputError(Diagnostic("a computed subscript of DOSREC is not supported"))
        case Symbol(SymbolKind.THETA) if has_computed_index(node) and not code.theta_count:
            raise InputError(Diagnostic("a computed subscript of THETA is not supported without $THETA"))
        case Symbol():
            return arrays.normalise_subscripts(node)
    return node


def _index_statements(block: Block, statement_indices: Iterator[int]) -> Block:
    indexed: list[Statement] = []
    for statement in block:
        statement = replace(statement, index=next(statement_indices))
        indexed.append(map_blocks(statement, lambda inner: _index_statements(inner, statement_indices)))
        if isinstance(statement, Draw) and statement.routine == "RANDOM":
            indexed.append(Assign(Symbol(SymbolKind.VARIABLE, "R"), RANDOM_VALUE, index=statement.index))
    return tuple(indexed)


def _lower_protected_function(node: Expression) -> Expression:
    match node:
        case Operation(name, (x,)) if name in _LIMITS:
            function, limit = _LIMITS[name]
            return _guard_operand(make_operation(function, x, limit))
        case Operation("PZR", (x,)):
            return _guard_operand(x, _SMALLZ)
        case Operation(name, (x,)) if name in _PROTECTED:
            return make_operation(name[1:], _lower_protected_function(make_operation(_PROTECTED[name], x)))
        case Operation("PDZ", (x,)):
            return make_operation("/", ONE, _lower_protected_function(make_operation("PZR", x)))
        case Operation("PTAN" | "PATAN" as name, (x,)):  # in doubles, neither overflows
            return make_operation(name[1:], _guard_operand(x))
        case Operation("PASIN" | "PACOS" as name, (x,)):
            return make_operation(
                name[1:], make_operation("AT_MOST_ONE", _guard_operand(x), _MAX_ROUNDED_ONE)
            )
    return node


def _guard_operand(operand: Expression, minimum_magnitude: Number = ZERO) -> Expression:
    """Replaces NaN by 1E-15 and limits `operand` to 1E154. This commutes with each of `_LIMITS`."""
    return make_operation("AT_LEAST_IN_SIZE", operand, minimum_magnitude)


def _guard_power_base(node: Expression) -> Expression:
    """In a root or non-integer power, treat a base within `_NEGATIVE_BASE_TOLERANCE` below 0 as 0."""
    match node:
        case Operation("**", (_, Number(exponent))) if exponent.is_integer():
            return node
        case Operation("**", (base, exponent)):
            return make_operation(
                "**", make_operation("POWER_BASE", base, _NEGATIVE_BASE_TOLERANCE), exponent
            )
        case Operation("SQRT", (base,)):
            return make_operation("SQRT", make_operation("POWER_BASE", base, _NEGATIVE_BASE_TOLERANCE))
    return node


def _find_random(blocks: list[Block], kinetics: Kinetics | None) -> frozenset[Symbol]:
    """NM-TRAN's random variables. DOSTIM is one only if a lag is (Guide IV, V.C.5), and TSTATE never."""
    definitions = tuple(assignment for block in blocks for assignment in _find_analysis_assignments(block))

    def find_random_except(nonrandom: set[str]) -> frozenset[Symbol]:
        return find_dependents(
            definitions,
            lambda s: s.kind is SymbolKind.EPS or (has_input_tangents(s) and s.name not in nonrandom),
            find_differentiable_inputs,
        )

    random = find_random_except({"TSTATE", "DOSTIM"})
    lags = {compartment.lag for compartment in kinetics.compartments} if kinetics else set()
    return find_random_except({"TSTATE"}) if any(symbol.name in lags for symbol in random) else random


def _make_observation_defaults(error: Block, pk: Block) -> Block:
    """Reset the variables that describe one observation, so that they do not persist to the next."""
    possibly_unassigned = collect_targets(error) - DefiniteAssignment(error).assigned - collect_targets(pk)
    defaults = ((Symbol(SymbolKind.VARIABLE, name), value) for name, value in _OBSERVATION_DEFAULTS.items())
    return tuple(Assign(target, Number(value)) for target, value in defaults if target in possibly_unassigned)


def _make_zero_initialisers(block: Block, random: frozenset[Symbol]) -> Block:
    """NM-TRAN's rule: a random variable whose conditions all fail is zero, unless the code is recursive."""
    exposure = DefiniteAssignment(block)
    possibly_unassigned = random - exposure.assigned_at_end - exposure.recursive
    assigned = (
        assignment.target
        for assignment in _find_analysis_assignments(block)
        if not has_computed_index(assignment.target)
    )
    return tuple(
        Assign(target, ZERO)
        for target in dict.fromkeys(assigned)
        if target in possibly_unassigned
        and target.kind is SymbolKind.VARIABLE
        and target.name not in ENGINE_INITIALISED
    )


def _find_analysis_assignments(block: Block) -> list[Assign]:
    """Simulation, initialisation, finalisation and copying blocks define no random variables."""
    copying = set(map(id, find_copying_statements(block)))
    return [
        statement
        for statement, calls in trace_calls(block)
        if isinstance(statement, Assign) and ANALYSIS_CALL in calls and id(statement) not in copying
    ]
