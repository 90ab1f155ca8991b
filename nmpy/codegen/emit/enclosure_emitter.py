"""The Cython source of the kernel routine `enclose`: the switch arguments of $DES in interval arithmetic."""

from nmpy.codegen.emit.printer import ExpressionPrinter
from nmpy.codegen.emit.routine_emitter import MAX_LOOP_ITERATIONS
from nmpy.codegen.emit.segment import format_indented
from nmpy.codegen.emit.storage import FrameStorage
from nmpy.codegen.names import T, is_amount
from nmpy.codegen.transform.switch_locking import find_continuous_cells, has_continuous_input
from nmpy.model.ir.nodes import Assign, Block, Expression, If, Operation, Statement, Symbol, While
from nmpy.model.ir.tree import SWITCH_IS_SELECTED, collect_targets, get_cell, get_constant_indices

# Every other operation has its own name in lower case, after "enclose_" (see enclosures.pxd).
_OPERATOR_NAMES = {"+": "sum", "-": "difference", "*": "product", "/": "quotient", "**": "power"}


class _EnclosurePrinter(ExpressionPrinter):
    """Prints one statement. `print_expression` gives the lower bound, exact for piecewise constants."""

    def __init__(self, storage: FrameStorage, emitter: "EnclosureEmitter") -> None:
        super().__init__(storage, with_tangents=False)
        self._emitter = emitter

    def print_expression(self, expression: Expression) -> str:
        enclosure = self._locate_enclosure(expression)
        return f"{enclosure}.value.lower" if enclosure else super().print_expression(expression)

    def print_enclosure(self, node: Expression) -> str:
        if enclosure := self._locate_enclosure(node):
            return enclosure
        if not (isinstance(node, Operation) and has_continuous_input(node, self._emitter.continuous)):
            return f"enclose_constant({self.print_expression(node)})"
        if node.name == "SELECT":
            condition, *branches = node.operands
            if_true, otherwise = map(self.print_enclosure, branches)
            return f"({if_true} if {self.print_expression(condition)} else {otherwise})"
        name = _OPERATOR_NAMES.get(node.name, node.name.lower())
        return f"enclose_{name}({', '.join(map(self.print_enclosure, node.operands))})"

    def _locate_enclosure(self, node: Expression) -> str | None:
        if not isinstance(node, Symbol):
            return None
        if node == T:
            return "table.time"
        if is_amount(node):
            return f"table.amounts[{get_constant_indices(node)[0] - 1}]"
        if get_cell(node) in self._emitter.assigned:
            location = self._emitter.local_storage.locate_symbol(node, self.print_expression, False)
            return f"variables[{location.offset}]"
        return None


class EnclosureEmitter:
    """`block` assigns only private variables. They are on the stack, at offsets from `local_storage`."""

    def __init__(self, block: Block, frame_storage: FrameStorage, local_storage: FrameStorage) -> None:
        self._block = block
        self._frame_storage = frame_storage
        self._printers: list[ExpressionPrinter] = []
        self.local_storage = local_storage
        self.assigned = collect_targets(block)
        self.continuous = find_continuous_cells(block)

    def emit_body(self) -> list[str]:
        code = self._emit_block(self._block)
        pointers = sorted({pointer for printer in self._printers for pointer in printer.pointers})
        local_count = max(len(printer.locals) for printer in self._printers)
        return [
            "cdef Py_ssize_t stride = frame.stride, iteration_count = 0",
            "cdef bint err = False",
            "cdef SwitchTable* table = frame.switch_table",
            f"cdef Enclosure variables[{self.local_storage.scalar_count + 1}]",
            f"cdef double {', '.join(['variate = 0', *(f'v{index}' for index in range(local_count))])}",
            *(f"cdef const double* {pointer} = frame.{pointer}" for pointer in pointers),
            *code,
            "return OK",
        ]

    def _emit_block(self, block: Block) -> list[str]:
        return [line for statement in block for line in self._emit_statement(statement)] or ["pass"]

    def _emit_statement(self, statement: Statement) -> list[str]:
        printer = _EnclosurePrinter(self._frame_storage, self)
        self._printers.append(printer)
        match statement:
            case If(Operation(name, site), (Assign(_, argument),)) if name == SWITCH_IS_SELECTED:
                operands = ", ".join(
                    [*map(printer.print_expression, site), printer.print_enclosure(argument)]
                )
                lines = [f"record_switch(table, {operands})"]
            case Assign(target, value):
                lines = [f"{printer.print_enclosure(target)} = {printer.print_enclosure(value)}"]
            case If(condition, then, otherwise):
                lines = [
                    f"if {printer.print_expression(condition)}:",
                    *format_indented(self._emit_block(then)),
                ]
                lines += ["else:", *format_indented(self._emit_block(otherwise))] if otherwise else []
            case _:
                assert isinstance(statement, While)
                condition_text = printer.print_expression(statement.condition)
                test = f"if iteration_count > {MAX_LOOP_ITERATIONS} or not {condition_text}:"
                lines = [*printer.take_lines(), test, "    break", "iteration_count += 1"]
                lines = ["while True:", *format_indented(lines + self._emit_block(statement.body))]
        return printer.take_lines() + lines
