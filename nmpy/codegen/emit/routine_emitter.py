"""Emits the Cython source of a kernel's routines and of the module that contains them."""

from collections.abc import Mapping

from nmpy.codegen.emit.printer import ExpressionPrinter
from nmpy.codegen.emit.segment import AssignmentSegment, RoutineRequirements, format_indented
from nmpy.codegen.emit.storage import FrameStorage
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Draw,
    Exit,
    If,
    Return,
    Statement,
    SymbolKind,
    While,
    Write,
    iter_symbols,
)
from nmpy.model.ir.tree import has_computed_index, list_expressions

MAX_LOOP_ITERATIONS = 10_000_000  # total over all DO WHILE loops in one call

_HEADER = """\
from libc.math cimport *

from nmpy.codegen.emit.functions cimport *
from nmpy.engine.core.kernel cimport (
    INVALID_INDEX, CANCELLED, LOOP_LIMIT_EXCEEDED, EXITED, OK, KernelFrame, Kernel, is_cancelled
)

cdef Kernel kernel
address = <size_t>&kernel
"""
# These are slow to parse, so only a kernel with the routine `enclose` imports them.
_ENCLOSURE_IMPORTS = """\
from nmpy.codegen.emit.enclosures cimport *
from nmpy.engine.core.kernel cimport Enclosure, SwitchTable
"""
_READ_ONLY_POINTERS = frozenset({"theta", "omega", "sigma", "dose_data", "all_data"})


def emit_module(bodies: Mapping[str, list[str]]) -> str:
    """Return the module source. `bodies` maps each field of the Kernel struct to its routine's lines."""
    lines = [_ENCLOSURE_IMPORTS, _HEADER] if "enclose" in bodies else [_HEADER]
    for name, body in bodies.items():
        lines += [
            "",
            f"cdef int run_{name}(KernelFrame* frame) noexcept nogil:",
            *format_indented(body),
            "",
            "",
        ]
        lines += [f"kernel.{name} = run_{name}", ""]
    return "\n".join(lines)


class RoutineEmitter:
    """Emits one routine, and allocates slots in `storage` for the private variables that it stores."""

    def __init__(self, storage: FrameStorage, requirements: RoutineRequirements) -> None:
        self._storage = storage
        self._requirements = requirements
        self._printers: list[ExpressionPrinter] = []
        self._derivative_count = 0
        self._max_write_count = 0

    def emit_body(self, use_local_scalars: bool = False) -> list[str]:
        """Return the unindented body. With `use_local_scalars`, scalars are stored on the stack."""
        code = self._emit_block(self._requirements.values.block)
        pointers = sorted({pointer for printer in self._printers for pointer in printer.pointers})
        value_count = max((len(printer.locals) for printer in self._printers), default=0)
        doubles = [f"v{n}" for n in range(value_count)] + [f"d{n}" for n in range(self._derivative_count)]
        declarations = [
            "cdef Py_ssize_t stride = frame.stride, tangent_count = frame.tangent_count",
            "cdef Py_ssize_t tangent_index, iteration_count = 0",
            "cdef bint err = False",
            f"cdef double {', '.join(['variate', *doubles])}",
        ]
        if self._max_write_count:
            declarations.append(f"cdef double numbers[{self._max_write_count}]")
        for pointer in pointers:
            if pointer == "scalars" and use_local_scalars:
                declarations.append(f"cdef double scalars[{self._storage.scalar_count}]")
            else:
                declarations.append(
                    f"cdef {'const ' * (pointer in _READ_ONLY_POINTERS)}double* {pointer} = frame.{pointer}"
                )
        return [*declarations, *code, "return OK"]

    def _create_printer(self) -> ExpressionPrinter:
        self._printers.append(
            ExpressionPrinter(self._storage, with_tangents=self._requirements.derivatives is not None)
        )
        return self._printers[-1]

    def _emit_block(self, block: Block) -> list[str]:
        lines: list[str] = []
        assignments: list[Assign] = []
        for statement in block:
            if isinstance(statement, Assign):
                assignments.append(statement)
                if not _should_end_segment(statement):
                    continue
            lines += self._emit_segment(assignments) if assignments else []
            assignments = []
            lines += [] if isinstance(statement, Assign) else self._emit_control_statement(statement)
        return lines + (self._emit_segment(assignments) if assignments else [])

    def _emit_nested_block(self, block: Block) -> list[str]:
        return format_indented(self._emit_block(block) or ["pass"])

    def _emit_segment(self, assignments: list[Assign]) -> list[str]:
        printer = self._create_printer()
        segment = AssignmentSegment(assignments, printer, self._requirements)
        self._derivative_count = max(self._derivative_count, segment.derivative_count)
        return segment.lines + _emit_subscript_check(printer, assignments[-1])

    def _emit_control_statement(self, statement: Statement) -> list[str]:
        match statement:
            case If(_, then, otherwise):
                lines, condition = self._emit_condition(statement)
                lines += [f"if {condition}:", *self._emit_nested_block(then)]
                return [*lines, "else:", *self._emit_nested_block(otherwise)] if otherwise else lines
            case While(_, body):
                lines, condition = self._emit_condition(statement)
                lines += [
                    f"if not {condition}:",
                    "    break",
                    "iteration_count += 1",
                    f"if iteration_count > {MAX_LOOP_ITERATIONS}:",
                ]
                lines += format_indented(_emit_failure("LOOP_LIMIT_EXCEEDED", statement))
                lines += ["if is_cancelled(frame):", "    return CANCELLED"]
                return ["while True:", *format_indented(lines), *self._emit_nested_block(body)]
            case Exit(level, user_code):
                codes = [f"frame.exit_level = {level:d}", f"frame.exit_code = {user_code:d}"]
                return codes + _emit_failure("EXITED", statement)
            case Draw("RANDOM", source):
                return [f"variate = frame.draw_random(frame, {source:d})"]
            case Draw(routine):
                return ["frame.draw_etas(frame)" if routine == "SIMETA" else "frame.draw_eps(frame)"]
            case Write():
                return self._emit_write(statement)
        assert isinstance(statement, Return)
        return ["return OK"]

    def _emit_condition(self, statement: If | While) -> tuple[list[str], str]:
        printer = self._create_printer()
        condition = printer.print_expression(statement.condition)
        if printer.checks_subscripts:
            condition = printer.assign_local(f"1.0 if {condition} else 0.0")
        return printer.take_lines() + _emit_subscript_check(printer, statement), condition

    def _emit_write(self, statement: Write) -> list[str]:
        printer = self._create_printer()
        numbers = [
            f"numbers[{n}] = {printer.print_expression(item)}"
            for n, item in enumerate(list_expressions(statement))
        ]
        self._max_write_count = max(self._max_write_count, len(numbers), 1)
        call = f"frame.write_output(frame, {statement.index}, numbers, {len(numbers)})"
        return [*printer.take_lines(), *numbers, *_emit_subscript_check(printer, statement), call]


def _should_end_segment(assignment: Assign) -> bool:
    """Computed subscripts must be checked, and arrays and data stored, before the next statement."""
    used = [assignment.target, *iter_symbols(assignment.value)]
    return assignment.target.kind is not SymbolKind.VARIABLE or any(map(has_computed_index, used))


def _emit_subscript_check(printer: ExpressionPrinter, statement: Statement) -> list[str]:
    return (
        ["if err:", *format_indented(_emit_failure("INVALID_INDEX", statement))]
        if printer.checks_subscripts
        else []
    )


def _emit_failure(status: str, statement: Statement) -> list[str]:
    return [f"frame.statement_index = {statement.index}", f"return {status}"]
