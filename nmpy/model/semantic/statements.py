"""Checks the statements of one code record and converts them to IR."""

from nmpy.common.errors import Diagnostic
from nmpy.control.code.statement_parser import CONSOLE_UNIT
from nmpy.control.code.syntax import (
    AssignmentNode,
    CommandNode,
    ConditionalNode,
    ExpressionNode,
    LiteralNode,
    NameNode,
    StatementNode,
    iter_statement_nodes,
)
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import make_unsupported_error
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Draw,
    Exit,
    Expression,
    If,
    Number,
    Operation,
    Return,
    Statement,
    Symbol,
    SymbolKind,
    While,
    Write,
)
from nmpy.model.ir.reachability import ALL_CALLS, SIMULATION_CALLS, CallValues, split_calls
from nmpy.model.semantic import reserved_names as names
from nmpy.model.semantic.expressions import ExpressionResolver
from nmpy.model.semantic.scope import CodeScope

_MAX_RANDOM_SOURCE = 10
_MAX_USER_CODE = 9999
_EDIT_DESCRIPTORS = {"1": "F14.4", "2": "E15.7"}  # by the format label of WRITE
_MAX_UNIT = 9999
_MATRIX_PARTS = ("BLOCK", "DIAG", "DIAGONAL")


def resolve_record(scope: CodeScope, record: str, errors: ErrorCollector) -> Block:
    """Return the IR of `record`; empty if there is no such record. Input errors are added to `errors`."""
    if record not in scope.sources:
        return ()
    source = scope.sources[record]
    initialisation: Block = ()
    if record == "ERROR" and "F" in scope.assigned[record]:  # the code changes its own copy of F
        scope.defined.add("F")
        initialisation = (
            Assign(Symbol(SymbolKind.VARIABLE, "F"), Symbol(SymbolKind.RESERVED, "F"), source.position),
        )
    return initialisation + _StatementResolver(scope, record, errors).resolve_block(
        source.statements, ALL_CALLS
    )


class _StatementResolver:
    def __init__(self, scope: CodeScope, record: str, errors: ErrorCollector) -> None:
        self._scope = scope
        self._record = record
        self._errors = errors
        self._expressions = ExpressionResolver(scope, record, errors)
        self._files = _collect_opened_files(scope)

    def resolve_block(self, nodes: list[StatementNode], calls: CallValues) -> Block:
        statements: list[Statement] = []
        for node in nodes:
            if isinstance(node, ConditionalNode):
                statements += self._resolve_conditional(node, calls)
                continue
            with self._errors.collect_errors():
                resolved = self._resolve_simple_statement(node, calls)
                statements += self._expressions.take_prelude() + resolved
        return tuple(statements)

    def _resolve_conditional(self, node: ConditionalNode, calls: CallValues) -> list[Statement]:
        match node.condition:
            case NameNode("DATA", ()) if node.is_loop:
                self._errors.add_error("DO WHILE (DATA) is not supported", node.position)
                return []
        condition = self._expressions.resolve_condition(node.condition)
        prelude = self._expressions.take_prelude()
        true_calls, false_calls = split_calls(condition, calls)
        body = self.resolve_block(node.body, true_calls)
        if node.is_loop:
            return [*prelude, While(condition, (*body, *prelude), node.position)]
        return [*prelude, If(condition, body, self.resolve_block(node.otherwise, false_calls), node.position)]

    def _resolve_simple_statement(
        self, node: AssignmentNode | CommandNode, calls: CallValues
    ) -> list[Statement]:
        if isinstance(node, AssignmentNode) and node.target.name == "IERPRD":
            return [Exit(_require_integer(node.value, "IERPRD", 1, 2), 0, node.position)]
        if isinstance(node, AssignmentNode):
            return [self._resolve_assignment(node, calls)]
        match node.keyword, node.arguments:
            case "EXIT", codes:
                level = _require_integer(codes[0], "the first number of EXIT", 1, 2) if codes else 1
                code = (
                    _require_integer(codes[1], "the second number of EXIT", 0, _MAX_USER_CODE)
                    if codes[1:]
                    else 0
                )
                return [Exit(level, code, node.position)]
            case "RETURN", _:
                return [Return(node.position)]
            case "CALL", (NameNode() as routine,):
                return [self._resolve_random_call(routine, calls)]
            case "WRITE", (unit_node, *items):
                unit = _require_integer(unit_node, "a unit", 0, _MAX_UNIT)
                file = "" if unit == CONSOLE_UNIT else self._files.get(unit, f"fort.{unit}")
                descriptor = _EDIT_DESCRIPTORS.get(node.format_label, "")
                return [
                    Write(file, line, node.position, descriptor) for line in self._resolve_output_lines(items)
                ]
            case "PRINT", printed:
                return [Write("", line, node.position) for line in self._resolve_output_lines(list(printed))]
            case "OPEN", (LiteralNode(float() as number), LiteralNode(str() as file)) if (
                file != self._files[number]
            ):
                hint = "Give each file a unit of its own."
                raise make_unsupported_error(f"opening several files on unit {number:g}", node.position, hint)
            case "REWIND", _:
                notice = Diagnostic("REWIND has no effect: the file keeps every line", node.position)
                self._scope.notices.append(notice)
        return []

    def _resolve_assignment(self, node: AssignmentNode, calls: CallValues) -> Assign:
        value, target_node = self._expressions.resolve_value(node.value), node.target
        if target_node.name in names.UNSUPPORTED_FLAGS or names.UNSUPPORTED_INPUTS.fullmatch(
            target_node.name
        ):
            raise make_unsupported_error(f"the reserved variable {target_node.name}", target_node.position)
        target = (
            self._resolve_array_target(target_node)
            if target_node.arguments
            else self._resolve_scalar_target(target_node, calls)
        )
        declared = self._scope.abbreviations.declarations.get(target_node.name)
        if declared and declared.is_integer:
            value = Operation("INT", (value,))
        return Assign(target, value, node.position)

    def _resolve_array_target(self, node: NameNode) -> Symbol:
        name, record = self._expressions.resolve_array_name(node), self._record
        is_declared = name in self._scope.abbreviations.declarations
        if not is_declared and record not in names.ENGINE_OUTPUT_ARRAYS.get(name, (record,)):
            raise make_input_error(f"{node.name}(n) cannot be assigned in ${record}", node.position)
        if target := self._expressions.resolve_array_element(node):
            return target
        if name in (*names.PARAMETER_KINDS, *names.MATRIX_KINDS, *names.ENGINE_INPUT_ARRAYS, "A"):
            hint = "Set an initial amount with A_0(n) in $PK." if name == "A" else ""
            raise make_input_error(f"{node.name}(n) cannot be assigned", node.position, hint)
        raise self._scope.make_undefined_error(node, record)

    def _resolve_scalar_target(self, node: NameNode, calls: CallValues) -> Symbol:
        scope, name = self._scope, node.name
        if name in scope.labels:
            if calls - SIMULATION_CALLS:
                hint = "Use another name. Only a block under IF (ICALL==4) may change the data."
                raise make_input_error(f"{name} is a data item and cannot be assigned", node.position, hint)
            return Symbol(SymbolKind.DATA, scope.labels[name])
        if name == "CALLFL":
            raise make_input_error("CALLFL must be set to a whole number, without a condition", node.position)
        if self._record in names.ENGINE_INPUTS.get(name, ()) and name != "F":
            raise make_input_error(
                f"{name} is reserved and cannot be assigned", node.position, "Use another name."
            )
        declared = scope.abbreviations.declarations.get(name)
        if (declared and declared.shape) or name in names.ENGINE_OUTPUT_ARRAYS.keys() - {"P"}:
            raise make_input_error(f"{name} needs an index", node.position, f"For example: {name}(1)")
        name = name if declared else scope.get_variable_name(name, self._record)
        scope.defined.add(name)
        return Symbol(SymbolKind.VARIABLE, name)

    def _resolve_random_call(self, routine: NameNode, calls: CallValues) -> Draw:
        position = routine.position
        match routine.name, routine.arguments:
            case "RANDOM", (number, NameNode("R", ())):
                self._scope.defined.add("R")
                draw = Draw(
                    "RANDOM", _require_integer(number, "a random source", 1, _MAX_RANDOM_SOURCE), position
                )
            case ("SIMETA", (NameNode("ETA", ()),)) | ("SIMEPS", (NameNode("EPS", ()),)):
                draw = Draw(routine.name, position=position)
            case "RANDOM" | "SIMETA" | "SIMEPS", _:
                hint = "Write CALL RANDOM(n,R), CALL SIMETA(ETA) or CALL SIMEPS(EPS)."
                raise make_input_error(f"these are not the arguments of {routine.name}", position, hint)
            case _:
                raise make_unsupported_error(f"CALL {routine.name}", position)
        if calls - SIMULATION_CALLS:
            raise make_input_error(f"CALL {routine.name} belongs in a block under IF (ICALL==4)", position)
        return draw

    def _resolve_output_lines(self, items: list[ExpressionNode]) -> list[tuple[Expression | str, ...]]:
        """Return the lines of a WRITE: one, plus one for each row of a whole matrix."""
        lines: list[list[Expression | str]] = [[]]
        for item in items:
            match item:
                case LiteralNode(str() as text):
                    lines[-1].append(text)
                case NameNode(name, ()) if name in names.PARAMETER_KINDS:
                    kind = names.PARAMETER_KINDS[name]
                    lines[-1] += [Symbol(kind, name, (index,)) for index in self._list_all_indices(item)]
                case NameNode(name, (NameNode(part, ()),)) if (
                    name in names.MATRIX_KINDS and part in _MATRIX_PARTS
                ):
                    kind, indices = names.MATRIX_KINDS[name], self._list_all_indices(item)
                    pairs = [[(i, j) for j in indices] for i in indices]
                    rows = pairs if part == "BLOCK" else [[(i, i) for i in indices]]
                    lines += [[Symbol(kind, name, pair) for pair in row] for row in (*rows, [])]
                case _:
                    lines[-1].append(self._expressions.resolve_value(item))
        return [tuple(line) for line in lines if line or not items]

    def _list_all_indices(self, array: NameNode) -> list[Number]:
        count = self._scope.get_parameter_count(array.name)
        if count is None:
            raise make_unsupported_error(
                f"writing all of {array.name} with $MSFI", array.position, "List its elements."
            )
        return [Number(float(index + 1)) for index in range(count)]


def _require_integer(node: ExpressionNode, description: str, low: int, high: int) -> int:
    if (
        isinstance(node, LiteralNode)
        and not isinstance(node.value, str)
        and node.value in range(low, high + 1)
    ):
        return int(node.value)
    raise make_input_error(f"{description} is a whole number from {low} to {high}", node.position)


def _collect_opened_files(scope: CodeScope) -> dict[float, str]:
    """Map each unit to the file that an OPEN in any record names."""
    files = {}
    for source in scope.sources.values():
        for node in iter_statement_nodes(source.statements):
            match node:
                case CommandNode("OPEN", (LiteralNode(float() as unit), LiteralNode(str() as file))):
                    files[unit] = file
    return files
