"""Partial evaluation of model code: given some data items, the scale and the inputs of each variable."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Code,
    Expression,
    If,
    Number,
    Operation,
    Symbol,
    SymbolKind,
    While,
)
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import iter_read_symbols

LOGARITHM_BASES = {"log": math.e, "log10": 10.0, "log2": 2.0}

_BASE_TOLERANCE = 2e-3  # accepts 2.3 and 0.434 as conversion factors
_ESTIMATION_VALUES = {"ICALL": 2.0, "NPDE_MODE": 0.0}
_LOGARITHMS = {"LOG": 1.0, "PLOG": 1.0, "LOG10": 1 / math.log(10), "PLOG10": 1 / math.log(10)}
_UNARY: dict[str, Callable[[float], float]] = {"NEG": operator.neg, "NOT": operator.not_, "ABS": abs}
_UNARY |= {"INT": math.trunc, "SQRT": math.sqrt, "EXP": math.exp, "PEXP": math.exp, "PDZ": lambda x: 1 / x}
_UNARY |= {"LOG": math.log, "PLOG": math.log, "LOG10": math.log10, "PLOG10": math.log10}
_BINARY: dict[str, Callable[[float, float], float]] = {"MIN": min, "MAX": max, "MOD": math.fmod}
_BINARY |= {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": math.pow}
_BINARY |= {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
_BINARY |= {">=": operator.ge, "AND": min, "OR": max}


@dataclass(frozen=True)
class AbstractValue:
    """Static properties of an expression. All fields except `error_inputs` apply at ETA = EPS = 0."""

    constant: float | None = None
    log_coefficients: frozenset[float] = frozenset()  # c of each term c*LOG(x), where x has `inputs`
    is_logit: bool = False
    inputs: frozenset[Symbol] = frozenset()  # THETAs, amounts and F
    error_inputs: frozenset[Symbol] = frozenset()  # EPSs and the inputs of their coefficients

    @property
    def scale(self) -> str:
        if self.is_logit:
            return "logit"
        bases = (find_logarithm_scale(1 / coefficient) for coefficient in sorted(self.log_coefficients))
        return next(filter(None, bases), "linear")


def find_logarithm_scale(log_base: float) -> str | None:
    """Return the key of LOGARITHM_BASES whose base has the natural logarithm `log_base`, or None."""
    for name, base in LOGARITHM_BASES.items():
        if math.isclose(log_base, math.log(base), rel_tol=_BASE_TOLERANCE):
            return name
    return None


def slice_code(code: Code, name: str) -> Block:
    """Return the top-level statements on which variable `name` depends. Amounts are treated as inputs."""
    required_names, statements = {name}, []
    for statement in reversed(code.record_statements):
        if any(assignment.target.name in required_names for assignment in iter_assignments((statement,))):
            required_names.update(symbol.name for symbol in iter_read_symbols((statement,)))
            statements.append(statement)
    return tuple(reversed(statements))


class PartialEvaluator:
    """Abstract interpreter of `block`, given the constant data items `items`.

    The branches of an undetermined condition are merged, and a logarithm takes precedence. So a protected
    logarithm, such as IF (F.GT.0) IPRED = LOG(F), is classified as a logarithm regardless of its fallback.
    """

    def __init__(self, block: Block, items: Mapping[str, float]) -> None:
        self._items = items
        self._variables: dict[Symbol, AbstractValue] = {}
        self._assigned_values: dict[int, AbstractValue] = {}  # by the id of the statement
        self._run_block(block)

    def get_variable(self, name: str) -> AbstractValue:
        return self.evaluate_expression(Symbol(SymbolKind.VARIABLE, name))

    def get_assigned_value(self, statement: Assign) -> AbstractValue:
        return self._assigned_values.get(id(statement), AbstractValue())

    def evaluate_expression(self, expression: Expression) -> AbstractValue:
        """Evaluate `expression` with the current variable values."""
        if isinstance(expression, Number):
            return AbstractValue(expression.value)
        if isinstance(expression, Operation):
            return _apply_operation(expression, list(map(self.evaluate_expression, expression.operands)))
        symbol = self._resolve_indices(expression)
        if symbol in self._variables:
            return self._variables[symbol]
        if symbol.kind is SymbolKind.DATA:
            return AbstractValue(self._items.get(symbol.name))
        if symbol.kind in (SymbolKind.ETA, SymbolKind.EPS):
            return AbstractValue(
                0.0, error_inputs=frozenset([symbol] if symbol.kind is SymbolKind.EPS else [])
            )
        if symbol.kind is SymbolKind.RESERVED and symbol.name in _ESTIMATION_VALUES:
            return AbstractValue(_ESTIMATION_VALUES[symbol.name])
        return AbstractValue(inputs=frozenset([symbol]))

    def _resolve_indices(self, symbol: Symbol) -> Symbol:
        if all(isinstance(index, Number) for index in symbol.indices):
            return symbol
        constants = [self.evaluate_expression(index).constant for index in symbol.indices]
        indices = tuple(Number(constant) for constant in constants if constant is not None)
        return replace(symbol, indices=indices) if len(indices) == len(constants) else symbol

    def _run_block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Assign(target, expression):
                    value = self._assigned_values[id(statement)] = self.evaluate_expression(expression)
                    self._variables[self._resolve_indices(target)] = value
                case If(condition, then, otherwise):
                    if (is_true := self.evaluate_expression(condition).constant) is None:
                        self._run_alternatives(then, otherwise)
                    else:
                        self._run_block(then if is_true else otherwise)
                case While(_, body):
                    self._run_alternatives(body, ())  # leaves the loop counter unknown
                    self._run_alternatives(body, ())

    def _run_alternatives(self, first: Block, second: Block) -> None:
        initial = dict(self._variables)
        self._run_block(first)
        after_first, self._variables = self._variables, initial
        self._run_block(second)
        for symbol, value in after_first.items():
            if (other := self._variables.setdefault(symbol, value)) is not value:
                constant = value.constant if value.constant == other.constant else None
                self._variables[symbol] = replace(_merge_values([value, other]), constant=constant)


def _merge_values(values: list[AbstractValue]) -> AbstractValue:
    return AbstractValue(
        None,
        frozenset().union(*(value.log_coefficients for value in values)),
        any(value.is_logit for value in values),
        frozenset().union(*(value.inputs for value in values)),
        frozenset().union(*(value.error_inputs for value in values)),
    )


def _apply_operation(operation: Operation, operands: list[AbstractValue]) -> AbstractValue:
    name, merged = operation.name, _merge_values(operands)
    constants = [operand.constant for operand in operands if operand.constant is not None]
    result = AbstractValue(inputs=merged.inputs, error_inputs=merged.error_inputs)
    factors = operands if name in ("*", "AND") else operands[:1] if name == "/" else []
    if zeros := [factor for factor in factors if factor.constant == 0]:
        is_error_term = all(zero.error_inputs for zero in zeros)
        return (
            AbstractValue(0.0, error_inputs=merged.inputs | merged.error_inputs)
            if is_error_term
            else AbstractValue(0.0)
        )
    if name == "OR" and any(constants):
        return AbstractValue(1.0)
    if len(constants) == len(operands):
        return AbstractValue(_compute_constant(name, constants), error_inputs=merged.error_inputs)
    if name == "-" and operands[0].inputs:  # E0 - LOG(C) is an effect, but LOG(DOSE) - LOG(V) a logarithm
        return replace(result, log_coefficients=operands[0].log_coefficients, is_logit=operands[0].is_logit)
    if name in ("+", "-", "MIN", "MAX"):
        return merged
    if name in _LOGARITHMS and merged.inputs:
        if _is_odds(operation.operands[0]):
            return replace(result, is_logit=True)
        return replace(result, log_coefficients=frozenset([_LOGARITHMS[name]]))
    if len(constants) == len(operands) - 1 and (name == "*" or (name == "/" and operands[-1].constant)):
        factor = math.prod(constants) ** (1 if name == "*" else -1)
        scaled = frozenset(factor * coefficient for coefficient in merged.log_coefficients)
        return replace(result, log_coefficients=scaled, is_logit=merged.is_logit and factor == 1)
    return result


def _compute_constant(name: str, operands: list[float]) -> float | None:
    with suppress(ArithmeticError, ValueError):  # outside the function's domain
        if name in _UNARY:
            return float(_UNARY[name](*operands))
        if name in _BINARY:
            return float(reduce(_BINARY[name], operands))
    return None


def _is_odds(expression: Expression) -> bool:
    """Match x/(1 - x), including the form that $ABBREVIATED PROTECT generates."""
    match expression:
        case Operation("/", (numerator, divisor)) | Operation("*", (numerator, Operation("PDZ", (divisor,)))):
            return divisor == Operation("-", (Number(1), numerator))
    return False
