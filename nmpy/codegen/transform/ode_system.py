"""Builds the routines `prepare`, `des` and `jacobian` from the transfers of an ADVAN or from $DES."""

from collections.abc import Iterator
from dataclasses import replace

from nmpy.codegen.analysis.data_flow import (
    Liveness,
    find_carried_variables,
    find_dependents,
    has_dependency,
)
from nmpy.codegen.analysis.hoisting import find_invariant_statements
from nmpy.codegen.analysis.routines import OdeSystem
from nmpy.codegen.analysis.switches import LinearTimeAnalysis
from nmpy.codegen.names import (
    DADT,
    JACOBIAN,
    PRIVATE_MARKER,
    RANDOM_VALUE,
    ArrayShapes,
    T,
    derive_variable,
    is_amount,
)
from nmpy.codegen.transform.switch_locking import SELECTED_ARGUMENT, SwitchLocker
from nmpy.codegen.transform.tangents import (
    TangentTransform,
    find_differentiable_inputs,
    make_tangent_variable,
)
from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Code,
    Draw,
    Expression,
    Operation,
    Return,
    Symbol,
    SymbolKind,
    Write,
    iter_statements,
    iter_symbols,
)
from nmpy.model.ir.tree import (
    PIECEWISE_CONSTANT_OPERATIONS,
    ZERO,
    add_terms,
    collect_cells,
    collect_targets,
    contains_statement,
    divide_terms,
    get_cell,
    has_computed_index,
    iter_block_symbols,
    list_expressions,
    make_element,
    make_operation,
    map_blocks,
    map_expressions,
    multiply_terms,
    rewrite_block,
    subtract_terms,
)
from nmpy.model.kinetics.compartments import Kinetics


def build_system(code: Code, kinetics: Kinetics, arrays: ArrayShapes) -> OdeSystem:
    """Return the routines of the differential equations of lowered `code`.

    Raises InputError if $DES contains RETURN.
    """
    des = code.des
    if contains_statement(des, Return):
        raise InputError(Diagnostic("RETURN in $DES is not supported", hint="Use IF and ELSE instead."))
    numbers = range(1, len(kinetics.compartments) + 1)
    amounts = [make_element(SymbolKind.AMOUNT, "A", number) for number in numbers]
    rates = [make_element(SymbolKind.VARIABLE, DADT, number) for number in numbers]
    equations = des or _build_transfer_equations(kinetics, amounts, rates)
    equations = tuple(Assign(rate, ZERO) for rate in rates) + equations

    tangents = TangentTransform(equations, amounts, arrays)
    entries = tuple(
        (i, amounts.index(seed)) for i, rate in enumerate(rates) for seed in tangents.list_seeds(rate)
    )
    derivatives = [make_tangent_variable(rates[i], amounts[j]) for i, j in entries]
    outputs = {
        make_element(SymbolKind.VARIABLE, JACOBIAN, index): derivative
        for index, derivative in enumerate(derivatives, 1)
    }
    if _is_linear(tangents.block, rates, derivatives) and not SwitchLocker(equations, rates).list_switches():
        outputs |= {rate: rate for rate in rates}
        at_zero = rewrite_block(tangents.block, _substitute_zero_amounts)
        prepare = _extract_calculation(at_zero, outputs, arrays, effects=True)
        return OdeSystem(prepare, equations if des else (), jacobian_entries=entries)

    prepare, equations = _hoist_statements(equations, collect_targets(code.pk + code.error).union(rates))
    varying = collect_targets(equations) | {T, RANDOM_VALUE}
    time_analysis = LinearTimeAnalysis(equations, lambda expression: _is_fixed(expression, varying))
    locker = SwitchLocker(equations, rates)
    if all(map(time_analysis.has_known_time, locker.list_switches())):
        times = time_analysis.list_switch_times()
    else:
        times, equations = [], locker.lock_switches()
        varying |= collect_targets(equations)
    switches = tuple(
        Symbol(SymbolKind.VARIABLE, f"{PRIVATE_MARKER}switch{number}") for number in range(len(times))
    )
    prepare += tuple(map(Assign, switches, times))
    terms, equations = _hoist_terms(equations, varying)
    jacobian = _extract_calculation(
        TangentTransform(equations, amounts, arrays).block, outputs, arrays, effects=False
    )
    system = OdeSystem(prepare + terms, equations, jacobian, entries, is_linear=False, switch_times=switches)
    if not locker.site_count:
        return system
    arguments = _extract_calculation(equations, {SELECTED_ARGUMENT: SELECTED_ARGUMENT}, arrays, effects=False)
    return replace(system, switch_site_count=locker.site_count, enclosure=arguments[:-1])


def _build_transfer_equations(kinetics: Kinetics, amounts: list[Symbol], rates: list[Symbol]) -> Block:
    constants = []
    sums: list[Expression] = [ZERO] * len(rates)
    for number, transfer in enumerate(kinetics.transfers):
        constant = Symbol(SymbolKind.VARIABLE, f"{PRIVATE_MARKER}transfer{number}")
        value = transfer.rate
        if kinetics.time_scale:
            value = make_operation("*", value, Symbol(SymbolKind.VARIABLE, kinetics.time_scale))
        constants.append(Assign(constant, value))
        source, target = transfer.source - 1, transfer.target - 1
        flow = multiply_terms(constant, amounts[source])
        sums[source] = subtract_terms(sums[source], flow)
        if 0 <= target < len(sums):
            sums[target] = add_terms(sums[target], flow)
    return (*constants, *map(Assign, rates, sums))


def _is_linear(block: Block, rates: list[Symbol], derivatives: list[Symbol]) -> bool:
    """Whether `rates` are affine in the amounts, with coefficients that are constant between events."""
    if find_carried_variables(block):
        return False
    needed = Liveness(block, frozenset(map(get_cell, rates + derivatives))).prune_block()
    used = set(iter_block_symbols(needed))
    varying = find_dependents(needed, is_amount) | {get_cell(symbol) for symbol in used if is_amount(symbol)}
    return not (
        T in used
        or contains_statement(needed, Draw, Write)
        or any(get_cell(derivative) in varying for derivative in derivatives)
        or any(has_dependency(argument, varying) for argument in _iter_nonsmooth_arguments(needed))
    )


def _iter_nonsmooth_arguments(block: Block) -> Iterator[Expression]:
    """Yield the expressions that derivatives ignore: conditions, subscripts, inputs of INT, MOD and COM."""

    def iter_truncated_operands(node: Expression) -> Iterator[Expression]:
        if isinstance(node, Operation):
            for operand in node.operands:
                yield from (operand,) if node.name in ("INT", "MOD") else iter_truncated_operands(operand)

    for symbol in iter_block_symbols(block):
        yield from symbol.indices
    for statement in iter_statements(block):
        for expression in list_expressions(statement):
            yield from (
                iter_truncated_operands(expression)
                if find_differentiable_inputs(statement)
                else (expression,)
            )


def _substitute_zero_amounts(node: Expression) -> Expression:
    match node:
        case Symbol(SymbolKind.AMOUNT):
            return ZERO
        case Operation("NEG", (operand,)) if operand == ZERO:
            return ZERO
        case Operation("+" | "-" | "*" | "/" as name, operands) if ZERO in operands:
            return {"+": add_terms, "-": subtract_terms, "*": multiply_terms, "/": divide_terms}[name](
                *operands
            )
    return node


def _extract_calculation(
    block: Block, outputs: dict[Symbol, Symbol], arrays: ArrayShapes, effects: bool
) -> Block:
    """Return the code that assigns `outputs` (target: result) from private copies of `block`'s variables."""
    assigned = collect_targets(block)

    def rename_to_copy(node: Expression) -> Expression:
        return (
            derive_variable(node, "copy") if isinstance(node, Symbol) and get_cell(node) in assigned else node
        )

    carried = sorted(find_carried_variables(block), key=repr)
    start = tuple(
        Assign(derive_variable(v, "copy"), v)
        for carried_cell in carried
        for v in arrays.iter_elements(carried_cell)
    )
    end = tuple(Assign(output, rename_to_copy(result)) for output, result in outputs.items())
    calculation = start + rewrite_block(block, rename_to_copy) + end
    return Liveness(calculation, frozenset(map(get_cell, outputs)), effects=effects).prune_block()


def _hoist_statements(block: Block, pinned: set[Symbol]) -> tuple[Block, Block]:
    """Split `block` into the statements that are independent of the amounts and T, and the others."""
    indices = find_invariant_statements(
        block, lambda symbol: not is_amount(symbol) and symbol not in (T, RANDOM_VALUE), pinned
    )
    return (
        tuple(statement for index, statement in enumerate(block) if index in indices),
        tuple(statement for index, statement in enumerate(block) if index not in indices),
    )


def _is_fixed(expression: Expression, varying: set[Symbol]) -> bool:
    """Whether `prepare` can safely evaluate `expression`, even on a branch that $DES does not execute."""
    return not any(is_amount(s) or has_computed_index(s) or s in varying for s in iter_symbols(expression))


def _hoist_terms(block: Block, varying: set[Symbol]) -> tuple[Block, Block]:
    """Return assignments of the maximal fixed subexpressions, and `block` rewritten to read them."""
    temporaries: dict[Expression, Symbol] = {}

    def hoist_expression(node: Expression) -> Expression:
        if not isinstance(node, Operation):
            return node
        if (
            node.name not in PIECEWISE_CONSTANT_OPERATIONS | {"NEG"}
            and collect_cells(node)
            and _is_fixed(node, varying)
        ):
            return temporaries.setdefault(
                node, Symbol(SymbolKind.VARIABLE, f"{PRIVATE_MARKER}term{len(temporaries)}")
            )
        return make_operation(node.name, *map(hoist_expression, node.operands))

    def hoist_block(inner: Block) -> Block:
        return tuple(
            map_blocks(map_expressions(statement, hoist_expression), hoist_block) for statement in inner
        )

    rest = hoist_block(block)
    return tuple(Assign(name, term) for term, name in temporaries.items()), rest
