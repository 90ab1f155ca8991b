"""Emits consecutive assignments: values, then partial derivatives, then one loop over the tangents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nmpy.codegen.analysis.data_flow import Liveness
from nmpy.codegen.emit.printer import ExpressionPrinter
from nmpy.codegen.emit.storage import FrameLocation
from nmpy.codegen.names import is_private
from nmpy.codegen.transform.partials import compute_partials
from nmpy.model.ir.nodes import Assign, Expression, Symbol
from nmpy.model.ir.tree import ONE, get_cell, negate_term


@dataclass(frozen=True)
class RoutineRequirements:
    """The values and derivatives that a routine must compute."""

    values: Liveness
    derivatives: Liveness | None  # None if the routine computes plain values
    is_active: Callable[[Symbol], bool]  # whether the symbol may have derivatives


def format_indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class AssignmentSegment:
    """`lines` is the code of `assignments`.

    All stores are at the end, so only the last assignment may have a target with a computed subscript.
    """

    def __init__(
        self, assignments: Sequence[Assign], printer: ExpressionPrinter, requirements: RoutineRequirements
    ) -> None:
        self._assignments = assignments
        self._printer = printer
        self._requirements = requirements
        self._bindings: list[dict[Symbol, str]] = [{}]  # before each assignment, and after the last
        self.derivative_count = 0
        self.lines = self._emit_values() + self._emit_tangents() + self._emit_stores()

    def _emit_values(self) -> list[str]:
        printer = self._printer
        for assignment in self._assignments:
            printer.bindings = before = self._bindings[-1]
            self._bindings.append(
                before | {assignment.target: printer.assign_local(printer.print_expression(assignment.value))}
            )
            if assignment is self._assignments[-1]:
                for index in assignment.target.indices:  # evaluate its calls outside the tangent branch
                    printer.print_expression(index)
        return printer.take_lines()

    def _emit_tangents(self) -> list[str]:
        liveness, is_active = self._requirements.derivatives, self._requirements.is_active
        if liveness is None:
            return []
        loop: list[str] = []
        tangents: dict[Symbol, str | None] = {}  # None means a zero tangent
        for assignment, bindings in zip(self._assignments, self._bindings, strict=False):
            if is_active(assignment.target) and liveness.is_needed(assignment):
                self._printer.bindings = bindings
                partials = compute_partials(
                    assignment.value, lambda s: is_active(s) and tangents.get(s, "") is not None
                )
                tangents[assignment.target] = self._emit_chain_rule(partials, tangents, loop)
        live = liveness.get_live_after(self._assignments[-1])
        loop += [
            f"{self._locate_target(target).format_tangent()} = {derivative or '0'}"
            for target, derivative in tangents.items()
            if get_cell(target) in live
        ]
        if not loop:
            return []
        body = [
            *self._printer.take_lines(),
            "for tangent_index in range(1, tangent_count + 1):",
            *format_indented(loop),
        ]
        return ["if tangent_count:", *format_indented(body)]

    def _emit_chain_rule(
        self, partials: dict[Symbol, Expression], tangents: dict[Symbol, str | None], loop: list[str]
    ) -> str | None:
        """Append one chain-rule step to `loop`; return the local with its result, or None if that is 0."""
        terms = []
        for symbol, partial in partials.items():
            tangent = tangents.get(symbol) or self._printer.locate_symbol(symbol).format_tangent()
            if partial in (ONE, negate_term(ONE)):
                terms.append(tangent if partial == ONE else f"-{tangent}")
            else:
                terms.append(
                    f"{self._printer.assign_local(self._printer.print_expression(partial))} * {tangent}"
                )
        if not terms or (len(terms) == 1 and terms[0].isalnum()):
            return terms[0] if terms else None
        name = f"d{self.derivative_count}"
        self.derivative_count += 1
        loop.append(f"{name} = {' + '.join(terms)}")
        return name

    def _emit_stores(self) -> list[str]:
        live = self._requirements.values.get_live_after(self._assignments[-1])
        return [
            f"{self._locate_target(target).format_value()} = {value}"
            for target, value in self._bindings[-1].items()
            if not is_private(target) or get_cell(target) in live
        ]

    def _locate_target(self, target: Symbol) -> FrameLocation:
        self._printer.bindings = self._bindings[-2]
        return self._printer.locate_symbol(target)
