"""The partial derivatives of one expression.

SymPy differentiates products, quotients and smooth functions, once for each template (the expression with its
other operands replaced by placeholders). Functions that need a guard or a branch have rules here. The results
reuse the expression's subtrees, so that the printer evaluates each call once.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cache, reduce
from typing import Any

import sympy

from nmpy.model.ir.nodes import Expression, Number, Operation, Symbol, SymbolKind
from nmpy.model.ir.tree import (
    ONE,
    PIECEWISE_CONSTANT_OPERATIONS,
    ZERO,
    add_terms,
    divide_terms,
    make_element,
    make_operation,
    make_select,
    multiply_terms,
    negate_term,
    rewrite_expression,
)

Partials = dict[Symbol, Expression]
IsActive = Callable[[Symbol], bool]


_SYMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "*": operator.mul,
    "/": operator.truediv,
    "EXP": sympy.exp,
    "LOG": sympy.log,
    "SIN": sympy.sin,
    "COS": sympy.cos,
    "TAN": sympy.tan,
    "ASIN": sympy.asin,
    "ACOS": sympy.acos,
    "ATAN": sympy.atan,
}
_FUNCTION_NAMES = {function: name for name, function in _SYMPY_FUNCTIONS.items()}


def iter_differentiable_symbols(expression: Expression) -> Iterator[Symbol]:
    """Yield the symbols with respect to which `expression` may have a nonzero derivative."""
    if isinstance(expression, Symbol):
        yield expression
    elif isinstance(expression, Operation) and expression.name not in PIECEWISE_CONSTANT_OPERATIONS:
        for operand in expression.operands:
            yield from iter_differentiable_symbols(operand)


def compute_partials(expression: Expression, is_active: IsActive) -> Partials:
    """Return the nonzero partial derivatives of `expression` with respect to the active symbols."""
    if not any(map(is_active, iter_differentiable_symbols(expression))):
        return {}
    if isinstance(expression, Symbol):
        return {expression: ONE}
    assert isinstance(expression, Operation)
    if selection := _split_selection(expression):
        condition, *branches = selection
        if_true, if_false = (compute_partials(branch, is_active) for branch in branches)
        return {
            s: make_select(condition, if_true.get(s, ZERO), if_false.get(s, ZERO)) for s in if_true | if_false
        }
    total: Partials = {}
    for operand, derivative in _iter_operand_derivatives(expression, is_active):
        for symbol, inner in compute_partials(operand, is_active).items():
            total[symbol] = add_terms(total.get(symbol, ZERO), multiply_terms(derivative, inner))
    return {symbol: partial for symbol, partial in total.items() if partial != ZERO}


def _split_selection(call: Operation) -> tuple[Expression, ...] | None:
    """Return (condition, if_true, if_false) for MIN, MAX or SELECT. An unselected NaN must not propagate."""
    if call.name in ("MIN", "MAX"):
        first, second = call.operands
        return make_operation("<" if call.name == "MAX" else ">", first, second), second, first
    return call.operands if call.name == "SELECT" else None


def _iter_operand_derivatives(
    call: Operation, is_active: IsActive
) -> Iterator[tuple[Expression, Expression]]:
    """Yield operands of `call`, each with the derivative of `call` with respect to it."""
    if call.name not in _SYMPY_FUNCTIONS:
        yield from zip(call.operands, _apply_derivative_rule(call), strict=True)
        return
    placeholders: dict[Expression, int] = {}

    def make_template(node: Expression) -> Expression:
        if (
            isinstance(node, Operation)
            and node.name in _SYMPY_FUNCTIONS
            and any(map(is_active, iter_differentiable_symbols(node)))
        ):
            return make_operation(node.name, *map(make_template, node.operands))
        return make_element(SymbolKind.VARIABLE, str(placeholders.setdefault(node, len(placeholders))))

    template = make_template(call)
    operands = list(placeholders)
    for operand, index in placeholders.items():
        if any(map(is_active, iter_differentiable_symbols(operand))):
            derivative = _differentiate_template(template, str(index))
            yield (
                operand,
                rewrite_expression(
                    derivative, lambda n: operands[int(n.name)] if isinstance(n, Symbol) else n
                ),
            )


def _apply_derivative_rule(call: Operation) -> tuple[Expression, ...]:
    x = call.operands[0]
    match call.name:
        case "+":
            return ONE, ONE
        case "-":
            return ONE, negate_term(ONE)
        case "NEG":
            return (negate_term(ONE),)
        case "**":
            return _differentiate_power(call, *call.operands)
        case "SQRT":
            return (make_select(make_operation("==", x, ZERO), ZERO, divide_terms(Number(0.5), call)),)
        case "LOG10":
            return (divide_terms(Number(1 / math.log(10)), x),)
        case "ABS":
            return (make_select(make_operation("<", x, ZERO), negate_term(ONE), ONE),)
        case "MOD":
            return ONE, negate_term(make_operation("INT", divide_terms(*call.operands)))
        case "PHI":
            return (
                divide_terms(
                    make_operation("EXP", multiply_terms(Number(-0.5), make_operation("*", x, x))),
                    Number(math.tau**0.5),
                ),
            )
        case "GAMLN":
            return (make_operation("DIGAMMA", x),)
        case "DIGAMMA":
            return (make_operation("TRIGAMMA", x),)
        case "AT_LEAST_IN_SIZE" | "AT_MOST_ONE" | "POWER_BASE":  # the identity, except where clamped
            return make_select(make_operation("==", call, x), ONE, ZERO), ZERO
    raise AssertionError(f"{call.name} has no derivative")


def _differentiate_power(power: Operation, x: Expression, p: Expression) -> tuple[Expression, Expression]:
    """At x = 0 an infinite derivative is replaced by 0, so that zero tangents of x do not become NaN."""
    if isinstance(p, Number) and p.value in (1, 2, 3):
        return reduce(multiply_terms, [p, *[x] * (int(p.value) - 1)]), ZERO
    at_zero = ZERO if isinstance(p, Number) else make_select(make_operation("==", p, ONE), ONE, ZERO)
    return (
        make_select(make_operation("==", x, ZERO), at_zero, divide_terms(multiply_terms(p, power), x)),
        make_select(make_operation("<=", x, ZERO), ZERO, multiply_terms(power, make_operation("LOG", x))),
    )


@cache
def _differentiate_template(template: Expression, placeholder_name: str) -> Expression:
    subtrees: dict[Any, Expression] = {}

    def convert_to_sympy(node: Expression) -> Any:
        if isinstance(node, Operation):
            return record_subtree(_SYMPY_FUNCTIONS[node.name](*map(convert_to_sympy, node.operands)), node)
        assert isinstance(node, Symbol)
        return record_subtree(sympy.Symbol(node.name), node)

    def record_subtree(converted: Any, node: Expression) -> Any:
        subtrees.setdefault(converted, node)
        return converted

    return _convert_from_sympy(convert_to_sympy(template).diff(sympy.Symbol(placeholder_name)), subtrees)


def _convert_from_sympy(term: Any, subtrees: dict[Any, Expression]) -> Expression:
    if term.is_Number:
        return Number(float(term))
    if term in subtrees:
        return subtrees[term]
    if term.is_NumberSymbol:
        return Number(float(term))
    operands = [_convert_from_sympy(argument, subtrees) for argument in term.args]
    if term.is_Add or term.is_Mul:
        return reduce(add_terms if term.is_Add else multiply_terms, operands)
    if term.is_Pow and term.exp.is_Integer:
        factor = operands[0] if term.exp > 0 else divide_terms(ONE, operands[0])
        return reduce(multiply_terms, [factor] * abs(int(term.exp)))
    return make_operation("**" if term.is_Pow else _FUNCTION_NAMES[term.func], *operands)
