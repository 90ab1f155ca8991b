"""Inference of a variable's scale (linear, log or logit) from its definition and its uses."""

import math
from collections.abc import Iterator

import numpy as np

from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.ir.nodes import Expression, Number, Operation, Symbol, SymbolKind, iter_symbols
from nmpy.model.ir.tree import iter_assignments
from nmpy.workflow.common.fitted_model import LoadedModel
from nmpy.workflow.common.partial_evaluation import PartialEvaluator, find_logarithm_scale

_UNDECIDED = "undecided"  # a use that is consistent with several scales, such as EXP(-X) or PHI(X)

ExpressionPath = tuple[tuple[Operation, int], ...]  # (operation, operand index) from a symbol outwards


def find_parameter_scale(model: LoadedModel, parameter: str) -> str:
    """Return "linear", "logit" or a key of LOGARITHM_BASES. Raise InputError if the scale is ambiguous."""
    tracer = _UseTracer(model)
    indices = [
        index for index, statement in enumerate(tracer.statements) if statement.target.name == parameter
    ]
    if not indices:
        return "linear"  # the caller reports the unknown name
    variable = Symbol(SymbolKind.VARIABLE, parameter)
    uses = set(tracer.trace_variable(variable, indices[-1], 1.0))
    scales = uses - {_UNDECIDED}
    if (definition_scale := tracer.evaluator.get_variable(parameter).scale) != "linear":
        scales = scales - {"linear"} | {definition_scale}
    if "logit" in scales:
        scales.discard("log")  # a logit is the logarithm of the odds
    if len(scales) > 1 or (uses and not scales):
        description = (
            f"is used on the {' and '.join(sorted(scales))} scales" if scales else "may be on a log scale"
        )
        cause = f"the scale of {parameter} is ambiguous: it {description}, so scm cannot add an effect to it"
        hint = f"Name a variable on one scale, such as the one that is computed from {parameter}."
        raise InputError(Diagnostic(cause, tracer.statements[indices[-1]].position, hint))
    return scales.pop() if scales else "linear"


class _UseTracer:
    """Traces a variable through sums and constant factors to the first operation that fixes its scale."""

    def __init__(self, model: LoadedModel) -> None:
        code, self._data = model.problem.code, model.data
        block = code.record_statements
        self.statements = list(iter_assignments(block))
        self.evaluator = PartialEvaluator(block, {})
        self._unconditional = set(map(id, block))
        self._engine_inputs = {"Y", "DADT", "A_0", "A_U", "MTIME"}
        if kinetics := model.problem.kinetics:
            self._engine_inputs |= {
                symbol.name for transfer in kinetics.transfers for symbol in iter_symbols(transfer.rate)
            }
            for compartment in (*kinetics.compartments, kinetics.output):
                names = (
                    compartment.scale,
                    compartment.bioavailability,
                    compartment.rate,
                    compartment.duration,
                    compartment.lag,
                )
                self._engine_inputs.update(filter(None, names))

    def trace_variable(self, variable: Symbol, assignment_index: int, coefficient: float) -> Iterator[str]:
        """Yield the scale of each use of `variable`, which has the term `coefficient` * parameter."""
        for index, statement in enumerate(self.statements[assignment_index + 1 :], assignment_index + 1):
            for path in _find_paths(statement.value, variable):
                yield from self._trace_path(path, index, coefficient)
            if statement.target == variable and id(statement) in self._unconditional:
                return
        if variable.name in self._engine_inputs:
            yield "linear"

    def _trace_path(self, path: ExpressionPath, statement_index: int, coefficient: float) -> Iterator[str]:
        for depth, (operation, index) in enumerate(path):
            if (factor := self._get_factor(operation, index)) is None:
                yield self._classify_use(path[depth:], coefficient)
                return
            coefficient *= factor
        statement = self.statements[statement_index]
        scale = self.evaluator.get_assigned_value(statement).scale
        if scale != "linear" and coefficient == 1:
            yield scale
        elif coefficient:
            yield from self.trace_variable(statement.target, statement_index, coefficient)

    def _get_factor(self, operation: Operation, index: int) -> float | None:
        """Return the derivative of `operation` in operand `index` if it is a constant or 0/1 indicator."""
        if operation.name in ("+", "MIN", "MAX"):
            return 1.0
        if operation.name in ("-", "NEG"):
            return -1.0 if index == len(operation.operands) - 1 else 1.0
        if operation.name == "*" or (operation.name, index) == ("/", 0):
            other = operation.operands[1 - index]
            if constant := self.evaluator.evaluate_expression(other).constant:
                return constant if operation.name == "*" else 1 / constant
            if self._is_indicator(other):
                return 1.0
        return None

    def _is_indicator(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return value in (0, 1)
            case Symbol(SymbolKind.DATA, name):
                return bool(np.isin(self._data.get_column(name), (0, 1)).all())
            case Symbol(SymbolKind.VARIABLE):
                values = [statement.value for statement in self.statements if statement.target == expression]
                return all(
                    SymbolKind.VARIABLE not in {symbol.kind for symbol in iter_symbols(value)}
                    and self._is_indicator(value)
                    for value in values
                )
            case Operation("-", (Number(1), operand)):
                return self._is_indicator(operand)
        return False

    def _classify_use(self, path: ExpressionPath, coefficient: float) -> str:
        operation, index = path[0]
        if (operation.name, index) == ("**", 1):
            base = self.evaluator.evaluate_expression(operation.operands[0]).constant
            if base is None or base <= 0:
                return "linear"
            coefficient *= math.log(base)
        elif operation.name not in ("EXP", "PEXP"):
            return _UNDECIDED if operation.name == "PHI" else "linear"
        match path[1:3]:
            case ((Operation("+", terms), _), (Operation("/"), 1) | (Operation("PDZ"), 0)):
                if Number(1) in terms and abs(coefficient) == 1:
                    return "logit"
        return find_logarithm_scale(coefficient) or _UNDECIDED


def _find_paths(expression: Expression, variable: Symbol) -> Iterator[ExpressionPath]:
    if expression == variable:
        yield ()
    elif isinstance(expression, Operation):
        for index, operand in enumerate(expression.operands):
            yield from ((*path, (expression, index)) for path in _find_paths(operand, variable))
