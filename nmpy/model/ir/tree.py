"""Functions that build, query and rewrite the IR. None modifies its arguments."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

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
    Write,
    iter_statements,
    iter_symbols,
)

ZERO = Number(0.0)
ONE = Number(1.0)
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
LOGICAL_OPERATORS = COMPARISONS | {"AND", "OR", "NOT"}
# Operations on a switch of $DES. Their operands are its site, iteration and kind, then its argument.
SWITCH_MODE = "SWITCH_MODE"
SWITCH_IS_SELECTED = "SWITCH_IS_SELECTED"  # takes no argument
PIECEWISE_CONSTANT_OPERATIONS = LOGICAL_OPERATORS | {"INT", SWITCH_MODE}  # without a derivative

ExpressionTransform = Callable[[Expression], Expression]


def make_operation(name: str, *operands: Expression) -> Operation:
    return Operation(name, operands)


def make_element(kind: SymbolKind, name: str, *indices: int) -> Symbol:
    """Return the array element with the constant, 1-based `indices`."""
    return Symbol(kind, name, tuple(Number(float(index)) for index in indices))


def get_constant_indices(symbol: Symbol) -> tuple[int, ...]:
    """Return those 1-based indices of `symbol` that are constants."""
    return tuple(int(index.value) for index in symbol.indices if isinstance(index, Number))


def has_computed_index(symbol: Symbol) -> bool:
    """Whether a subscript of `symbol` is not a constant."""
    return any(not isinstance(index, Number) for index in symbol.indices)


def has_guarded_subscript(operation: Operation) -> bool:
    """Whether `operation` is an AND or OR that can skip a computed subscript in its right operand.

    The subscript may then be out of range, as in I.LE.N.AND.X(I).GT.0, so no pass may evaluate it earlier.
    """
    return operation.name in ("AND", "OR") and any(
        map(has_computed_index, iter_symbols(operation.operands[1]))
    )


def get_cell(symbol: Symbol) -> Symbol:
    """Return the unit of data-flow analysis: `symbol`, or its whole array if a subscript is computed."""
    return Symbol(symbol.kind, symbol.name) if has_computed_index(symbol) else symbol


def collect_cells(expression: Expression) -> set[Symbol]:
    """Return the cells that `expression` reads."""
    return {get_cell(symbol) for symbol in iter_symbols(expression)}


# These fold 0 and 1, which is not IEEE-exact. Use them for derivatives, never for the user's expressions.


def negate_term(term: Expression) -> Expression:
    match term:
        case Number(value):
            return Number(0.0 - value)
        case Operation("NEG", (operand,)):
            return operand
    return make_operation("NEG", term)


def add_terms(left: Expression, right: Expression) -> Expression:
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(left.value + right.value)
    return right if left == ZERO else left if right == ZERO else make_operation("+", left, right)


def sum_terms(terms: Iterable[Expression]) -> Expression:
    result: Expression = ZERO
    for term in terms:
        result = add_terms(result, term)
    return result


def subtract_terms(left: Expression, right: Expression) -> Expression:
    return add_terms(left, negate_term(right))


def multiply_terms(left: Expression, right: Expression) -> Expression:
    for factor, other in (left, right), (right, left):
        if isinstance(factor, Number) and factor.value in (0, 1, -1):
            return ZERO if factor.value == 0 else other if factor.value == 1 else negate_term(other)
    return make_operation("*", left, right)


def divide_terms(left: Expression, right: Expression) -> Expression:
    return left if left == ZERO or right == ONE else make_operation("/", left, right)


def make_select(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    return if_true if if_true == if_false else make_operation("SELECT", condition, if_true, if_false)


def rewrite_expression(expression: Expression, transform: ExpressionTransform) -> Expression:
    """Apply `transform` to every node of `expression`, in post-order."""
    if isinstance(expression, Operation):
        expression = make_operation(
            expression.name, *(rewrite_expression(operand, transform) for operand in expression.operands)
        )
    elif isinstance(expression, Symbol) and expression.indices:
        expression = replace(
            expression, indices=tuple(rewrite_expression(i, transform) for i in expression.indices)
        )
    return transform(expression)


def map_blocks(statement: Statement, transform: Callable[[Block], Block]) -> Statement:
    """Return `statement` with `transform` applied to each block that it directly contains."""
    if isinstance(statement, If):
        return replace(statement, then=transform(statement.then), otherwise=transform(statement.otherwise))
    if isinstance(statement, While):
        return replace(statement, body=transform(statement.body))
    return statement


def map_expressions(statement: Statement, transform: ExpressionTransform) -> Statement:
    """Return `statement` with `transform` applied to its value, condition or items, but not its target."""
    if isinstance(statement, Assign):
        return replace(statement, value=transform(statement.value))
    if isinstance(statement, If | While):
        return replace(statement, condition=transform(statement.condition))
    if isinstance(statement, Write):
        return replace(
            statement, items=tuple(i if isinstance(i, str) else transform(i) for i in statement.items)
        )
    return statement


def rewrite_block(block: Block, transform: ExpressionTransform) -> Block:
    """Apply `transform` to every node of every expression in `block`, targets included."""

    def rewrite_statement(statement: Statement) -> Statement:
        if isinstance(statement, Assign):
            target = rewrite_expression(statement.target, transform)
            assert isinstance(target, Symbol)
            statement = replace(statement, target=target)
        statement = map_expressions(statement, lambda expression: rewrite_expression(expression, transform))
        return map_blocks(statement, lambda inner: rewrite_block(inner, transform))

    return tuple(map(rewrite_statement, block))


def list_expressions(statement: Statement) -> tuple[Expression, ...]:
    """Return the expressions that `statement` evaluates, excluding those in nested blocks."""
    if isinstance(statement, Assign):
        return (statement.value, *statement.target.indices)
    if isinstance(statement, If | While):
        return (statement.condition,)
    if isinstance(statement, Write):
        return tuple(item for item in statement.items if not isinstance(item, str))
    return ()


def collect_reads(statement: Statement) -> set[Symbol]:
    """Return the cells that `statement` reads, excluding those in nested blocks."""
    return {
        get_cell(symbol) for expression in list_expressions(statement) for symbol in iter_symbols(expression)
    }


def collect_block_reads(block: Block) -> set[Symbol]:
    """Return the cells that any statement of `block` reads, nested ones included."""
    return {read for statement in iter_statements(block) for read in collect_reads(statement)}


def iter_assignments(block: Block) -> Iterator[Assign]:
    """Yield every assignment of `block`, nested ones included, in source order."""
    return (statement for statement in iter_statements(block) if isinstance(statement, Assign))


def collect_targets(block: Block) -> set[Symbol]:
    """Return the cells that any statement of `block` assigns, nested ones included."""
    return {get_cell(assignment.target) for assignment in iter_assignments(block)}


def iter_block_symbols(block: Block) -> Iterator[Symbol]:
    """Yield every symbol that `block` reads or assigns, in source order."""
    for statement in iter_statements(block):
        for expression in list_expressions(statement):
            yield from iter_symbols(expression)
        if isinstance(statement, Assign):
            yield statement.target


def contains_statement(block: Block, *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in iter_statements(block))
