"""Prints the expressions of one basic block as Cython."""

import math
from collections.abc import Mapping

from nmpy.codegen.emit.storage import FrameLocation, FrameStorage
from nmpy.model.ir.nodes import Expression, Number, Operation, Symbol
from nmpy.model.ir.tree import LOGICAL_OPERATORS, SWITCH_IS_SELECTED, SWITCH_MODE, has_guarded_subscript

# In characters. Longer expressions are split into locals: Cython's time and stack use grow with depth.
_MAX_EXPRESSION_LENGTH = 120

_FORMATS = {"NEG": "(-{})", "NOT": "(not {})", "SELECT": "({1} if {0} else {2})"}
_FORMATS |= {name: f"({{}} {name.lower()} {{}})" for name in (LOGICAL_OPERATORS - {"NOT"}) | set("+-*/")}
_FORMATS[SWITCH_MODE] = "get_switch_mode(frame.switch_table, {}, {}, {}, {})"
_FORMATS[SWITCH_IS_SELECTED] = "is_switch_selected(frame.switch_table, {}, {})"

# Every other function is a C function with the operation's name in lower case.
_FUNCTIONS = {
    "**": "pow",
    "ABS": "fabs",
    "INT": "trunc",
    "MOD": "fmod",
    "GAMLN": "lgamma",
    "MIN": "compute_minimum",
    "MAX": "compute_maximum",
    "PHI": "compute_normal_cdf",
    "DIGAMMA": "compute_digamma",
    "TRIGAMMA": "compute_trigamma",
    "AT_LEAST_IN_SIZE": "clamp_magnitude",
    "AT_MOST_ONE": "clamp_to_unit",
    "POWER_BASE": "clamp_power_base",
}


class ExpressionPrinter:
    """Prints in static single assignment form, and evaluates each distinct function call once."""

    def __init__(self, storage: FrameStorage, with_tangents: bool) -> None:
        self._storage = storage
        self._with_tangents = with_tangents
        self._lines: list[str] = []
        self._guard = ""  # the local that is nonzero if the current operand is evaluated; empty if always
        self.locals: dict[str, str] = {}  # keyed by the source text of the value
        self.pointers: set[str] = set()  # the KernelFrame pointers in use
        self.checks_subscripts = False
        self.bindings: Mapping[Symbol, str] = {}  # the variables whose value is not yet stored

    def take_lines(self) -> list[str]:
        """Return and clear the pending assignments to locals, which must precede the printed text."""
        lines, self._lines = self._lines, []
        return lines

    def assign_local(self, text: str) -> str:
        """Return a local that holds the value of `text`, or `text` itself if it is a local or a number."""
        if text.replace(".", "").isalnum() and not text.startswith("frame."):
            return text
        if self._guard:
            text = f"({text}) if {self._guard} else 0.0"
        if text not in self.locals:
            self.locals[text] = f"v{len(self.locals)}"
            self._lines.append(f"{self.locals[text]} = {text}")
        return self.locals[text]

    def locate_symbol(self, symbol: Symbol) -> FrameLocation:
        """Return the location of `symbol`, and record its pointer and any subscript check."""
        location = self._storage.locate_symbol(symbol, self.print_expression, self._with_tangents)
        self.pointers.add(location.pointer)
        self.checks_subscripts |= not location.offset.isdigit()
        return location

    def print_expression(self, expression: Expression) -> str:
        """Return the source text of `expression`. It may refer to locals that `take_lines` assigns."""
        if isinstance(expression, Number):
            return _format_number(expression.value)
        if isinstance(expression, Operation):
            return self._print_operation(expression)
        source = self.bindings.get(expression) or self._storage.format_field(expression)
        return source or self.locate_symbol(expression).format_value()

    def _print_operation(self, operation: Operation) -> str:
        name, operands = operation.name, self._print_operands(operation)
        if name not in _FORMATS:
            return self.assign_local(f"{_FUNCTIONS.get(name, name.lower())}({', '.join(operands)})")
        text = _FORMATS[name].format(*operands)
        return (
            self.assign_local(text)
            if len(text) > _MAX_EXPRESSION_LENGTH and name not in LOGICAL_OPERATORS
            else text
        )

    def _print_operands(self, operation: Operation) -> list[str]:
        if not has_guarded_subscript(operation):
            return [self.print_expression(operand) for operand in operation.operands]
        left, outer_guard = self.print_expression(operation.operands[0]), self._guard
        is_evaluated = left if operation.name == "AND" else f"not {left}"
        self._guard = self.assign_local(f"1.0 if {is_evaluated} else 0.0")
        right = self.print_expression(operation.operands[1])
        self._guard = outer_guard
        return [left, right]


def _format_number(value: float) -> str:
    text = repr(abs(float(value))) if math.isfinite(value) else "NAN" if math.isnan(value) else "INFINITY"
    return f"(-{text})" if value < 0 else text
