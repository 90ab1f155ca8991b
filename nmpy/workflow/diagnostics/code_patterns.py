"""Pattern matching on model code: the forms of random effects, and censoring conditions."""

from enum import Enum

from nmpy.model.ir.nodes import (
    Assign,
    Code,
    Expression,
    If,
    Number,
    Operation,
    Symbol,
    SymbolKind,
    iter_statements,
    iter_symbols,
)
from nmpy.model.ir.tree import iter_assignments


class RandomEffectForm(Enum):
    """How an ETA or EPS enters the model."""

    EXPONENTIAL = "exponential"
    PROPORTIONAL = "proportional"


def find_assignments(code: Code, name: str | None = None) -> list[Assign]:
    """Return the assignments to `name`, or all assignments, in $PK and $ERROR or $PRED."""
    assignments = iter_assignments(code.pk + code.error)
    return [statement for statement in assignments if name in (None, statement.target.name)]


def make_random_effect_symbol(kind: SymbolKind, number: int) -> Symbol:
    """Return the symbol ETA(number) or EPS(number); `number` is 1-based."""
    return Symbol(kind, kind.name, (Number(number),))


def find_uses(code: Code, effect: Symbol) -> list[Assign]:
    """Return the assignments that read `effect`."""
    return [statement for statement in find_assignments(code) if effect in iter_symbols(statement.value)]


def classify_random_effect(code: Code, effect: Symbol) -> RandomEffectForm | None:
    """Return the form of the ETA or EPS `effect`, or None unless all uses have one known form."""
    forms = {_classify_expression(statement.value, effect) for statement in find_uses(code, effect)}
    targets = {statement.target for statement in find_uses(code, effect)}
    if any(
        _is_transformed(statement.value, target) for statement in find_assignments(code) for target in targets
    ):
        return None
    return forms.pop() if len(forms) == 1 else None


def find_censoring_items(code: Code) -> set[str]:
    """Return the data items in the conditions under which F_FLAG is assigned."""
    return {
        symbol.name
        for branch in iter_statements(code.error)
        if isinstance(branch, If) and find_assignments(Code(error=(branch,)), "F_FLAG")
        for symbol in iter_symbols(branch.condition)
        if symbol.kind is SymbolKind.DATA
    }


def _is_transformed(expression: Expression, variable: Symbol) -> bool:
    """Detect a Box-Cox or odds-to-probability transform, which changes the CV of `variable`."""
    match expression:
        case Operation("-", (Operation("**", (base, _)), Number(1))) if base == variable:
            return True
        case Operation("/", (numerator, Operation("+", terms))) if numerator == variable:
            return {*terms} == {Number(1), variable}
        case Operation(_, operands):
            return any(_is_transformed(operand, variable) for operand in operands)
    return False


def _classify_expression(expression: Expression, effect: Symbol) -> RandomEffectForm | None:
    if list(iter_symbols(expression)).count(effect) != 1:
        return None
    for factor in _flatten_operands(expression, "*"):
        terms = _flatten_operands(factor, "+")
        if isinstance(factor, Operation) and factor.name in ("EXP", "PEXP"):
            if effect in _flatten_operands(factor.operands[0], "+"):
                return RandomEffectForm.EXPONENTIAL
        elif effect in terms and Number(1) in terms:
            return RandomEffectForm.PROPORTIONAL
    terms = _flatten_operands(expression, "+")
    products = [{*_flatten_operands(term, "*")} for term in terms]
    return (
        RandomEffectForm.PROPORTIONAL
        if any({term, effect} in products for term in terms if term != effect)
        else None
    )


def _flatten_operands(expression: Expression, operator: str) -> list[Expression]:
    """Return the terms of a sum, or the factors of a product excluding its divisors."""
    if isinstance(expression, Operation) and expression.name == operator:
        return [part for operand in expression.operands for part in _flatten_operands(operand, operator)]
    if isinstance(expression, Operation) and (operator, expression.name) == ("*", "/"):
        return _flatten_operands(expression.operands[0], operator)
    return [expression]
