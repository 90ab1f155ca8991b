"""Finds the switches of $DES, and the times of those whose argument is linear in T.

A switch is an operation that is not smooth where its argument crosses zero or an integer: a comparison, MIN,
MAX, ABS, INT or MOD.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from nmpy.codegen.names import T
from nmpy.model.ir.nodes import Assign, Block, Expression, Number, Operation, Symbol, iter_statements
from nmpy.model.ir.tree import (
    COMPARISONS,
    ONE,
    ZERO,
    add_terms,
    divide_terms,
    iter_assignments,
    list_expressions,
    make_operation,
    multiply_terms,
    negate_term,
    subtract_terms,
)

AffineCoefficients = tuple[Expression, Expression]  # the coefficient of T, and the value at T = 0

INTEGER_SWITCHES = frozenset({"INT", "MOD"})


def get_switch_argument(node: Expression) -> Expression | None:
    """Return the argument of `node` if it is a switch."""
    match node:
        case Operation(name, (left, right)) if name in COMPARISONS | {"MIN", "MAX"}:
            return left if right == ZERO else make_operation("-", left, right)
        case Operation("ABS" | "INT", (operand,)):
            return operand
        case Operation("MOD", operands):
            return make_operation("/", *operands)
    return None


def get_even_power_base(node: Expression) -> Expression | None:
    """Return the base of `node` if it is an even power.

    Gaussian and surge functions peak where such a base is zero. A step that ends there cannot miss the pulse.
    """
    match node:
        case Operation("**", (base, Number(exponent))) if exponent > 0 and exponent % 2 == 0:
            return base
        case Operation("*", (left, right)) if left == right:
            return left
    return None


def iter_operations(node: Expression) -> Iterator[Operation]:
    """Yield every operation in `node`, those in subscripts included."""
    if isinstance(node, Operation):
        yield node
    if not isinstance(node, Number):
        for child in node.operands if isinstance(node, Operation) else node.indices:
            yield from iter_operations(child)


def iter_block_operations(block: Block) -> Iterator[Operation]:
    for statement in iter_statements(block):
        for expression in list_expressions(statement):
            yield from iter_operations(expression)


class LinearTimeAnalysis:
    """Recognises the expressions of `des` that are linear in T, with coefficients for which `is_fixed`."""

    def __init__(self, des: Block, is_fixed: Callable[[Expression], bool]) -> None:
        self._des = des
        self._is_fixed = is_fixed
        self._affine_forms: dict[Symbol, AffineCoefficients] = {T: (ONE, ZERO)}
        assignment_counts = Counter(assignment.target for assignment in iter_assignments(des))
        for statement in des:
            if (
                isinstance(statement, Assign)
                and assignment_counts[statement.target] == 1
                and (form := self._find_affine_form(statement.value))
            ):
                self._affine_forms[statement.target] = form

    def has_known_time(self, switch: Operation) -> bool:
        """Whether `list_switch_times` includes the one time at which `switch` changes."""
        argument = get_switch_argument(switch)
        return switch.name not in INTEGER_SWITCHES and bool(argument and self._find_affine_form(argument))

    def list_switch_times(self) -> list[Expression]:
        """Return the distinct roots of the linear switch arguments and bases of even powers."""
        arguments = (
            get_switch_argument(operation) or get_even_power_base(operation)
            for operation in iter_block_operations(self._des)
            if operation.name not in INTEGER_SWITCHES
        )
        forms = (self._find_affine_form(argument) for argument in arguments if argument)
        return list(dict.fromkeys(_solve_for_root(*form) for form in forms if form and form[0] != ZERO))

    def _find_affine_form(self, node: Expression) -> AffineCoefficients | None:
        if self._is_fixed(node):
            return ZERO, node
        if not isinstance(node, Operation):
            return self._affine_forms.get(node) if isinstance(node, Symbol) else None
        operands = [form for form in map(self._find_affine_form, node.operands) if form]
        return _combine_affine_forms(node.name, operands) if len(operands) == len(node.operands) else None


def _solve_for_root(coefficient: Expression, offset: Expression) -> Expression:
    if isinstance(coefficient, Number) and coefficient.value < 0:
        return divide_terms(offset, negate_term(coefficient))
    return divide_terms(negate_term(offset), coefficient)


def _combine_affine_forms(name: str, operands: list[AffineCoefficients]) -> AffineCoefficients | None:
    match name, operands:
        case "NEG", [(coefficient, offset)]:
            return negate_term(coefficient), negate_term(offset)
        case "+" | "-", [(left_coefficient, left), (right_coefficient, right)]:
            combine = add_terms if name == "+" else subtract_terms
            return combine(left_coefficient, right_coefficient), combine(left, right)
        case ("*", [(coefficient, offset), (Number(0), factor)]) | (
            "*",
            [(Number(0), factor), (coefficient, offset)],
        ):
            return multiply_terms(coefficient, factor), multiply_terms(offset, factor)
        case "/", [(coefficient, offset), (Number(0), divisor)] if divisor != ZERO:
            return divide_terms(coefficient, divisor), divide_terms(offset, divisor)
    return None
