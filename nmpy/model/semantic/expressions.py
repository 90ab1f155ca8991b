"""Checks the expressions of one code record and resolves their names."""

from functools import reduce

from nmpy.common.errors import Diagnostic
from nmpy.control.code.abbreviated_record import ParameterSelection
from nmpy.control.code.record_options import MAX_ARRAY_SIZE
from nmpy.control.code.syntax import ExpressionNode, LiteralNode, NameNode, OperatorNode
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.model.ir.nodes import Assign, Expression, If, Number, Operation, Statement, Symbol, SymbolKind
from nmpy.model.ir.reachability import COMPARISON_FUNCTIONS
from nmpy.model.semantic import reserved_names as names
from nmpy.model.semantic.scope import CodeScope

_LOGICAL = frozenset({*COMPARISON_FUNCTIONS, "AND", "OR", "NOT"})
_CONSTANT_INDEX = frozenset({"ETA", "EPS", "TEMPLT", *names.COMPARTMENT_ARRAYS})
_RANDOM_RECORDS = {"ETA": ("PK", "ERROR", "PRED"), "EPS": ("ERROR", "PRED")}
_ERROR_PLACEHOLDER = Number(1.0)  # replaces an expression whose error has been reported


class ExpressionResolver:
    """Converts the syntax nodes of `record` to IR expressions, and adds input errors to `errors`."""

    def __init__(self, scope: CodeScope, record: str, errors: ErrorCollector) -> None:
        self._scope = scope
        self._record = record
        self._errors = errors
        self._prelude: dict[Symbol, list[Statement]] = {}

    def take_prelude(self) -> list[Statement]:
        """Return and clear the statements that must run before the expressions resolved so far."""
        prelude, self._prelude = self._prelude, {}
        return [statement for statements in prelude.values() for statement in statements]

    def resolve_condition(self, node: ExpressionNode) -> Expression:
        """Return the IR of the logical expression `node`, or a placeholder after reporting an error."""
        if not isinstance(node, OperatorNode) or node.name not in _LOGICAL:
            self._errors.add_error(
                "a condition is needed here, not a number", node.position, "Compare it, as in X>0."
            )
            return _ERROR_PLACEHOLDER
        resolve = self.resolve_value if node.name in COMPARISON_FUNCTIONS else self.resolve_condition
        return Operation(node.name, tuple(map(resolve, node.operands)))

    def resolve_value(self, node: ExpressionNode) -> Expression:
        """Return the IR of the numeric expression `node`, or a placeholder after reporting an error."""
        if isinstance(node, OperatorNode) and node.name not in _LOGICAL:
            return self._build_arithmetic(node.name, tuple(map(self.resolve_value, node.operands)))
        with self._errors.collect_errors():
            if isinstance(node, NameNode):
                return self._resolve_subscripted_name(node) if node.arguments else self._resolve_scalar(node)
            if isinstance(node, OperatorNode):
                hint = "Set the value in an IF statement."
                raise make_input_error("a number is needed here, not a condition", node.position, hint)
            if isinstance(node.value, str):
                raise make_input_error("text can only be printed", node.position)
            return Number(node.value)
        return _ERROR_PLACEHOLDER

    def resolve_array_element(self, node: NameNode) -> Symbol | None:
        """Return the element if `node` names an assignable array, else None. Raise InputError if invalid."""
        scope, name = self._scope, self.resolve_array_name(node)
        declared = scope.abbreviations.declarations.get(name)
        if declared and declared.shape:
            return Symbol(SymbolKind.VARIABLE, name, self._resolve_indices(name, node, declared.shape))
        if name not in names.ENGINE_OUTPUT_ARRAYS:
            return None
        if scope.compartments is None and not names.ENGINE_OUTPUT_ARRAYS[name] & {"PRED", self._record}:
            raise make_input_error(f"{name}(n) is not available in ${self._record}", node.position)
        indices = self._resolve_indices(name, node, scope.get_max_indices(name))
        shape = self._get_required_shape(name, indices[0])
        if name == "P" and self._record != "MIX":
            name = "P__"  # the basic parameters of $PK, as distinct from the probabilities of $MIX
        self._extend_array(name, shape)
        return Symbol(SymbolKind.VARIABLE, name, indices)

    def resolve_array_name(self, node: NameNode) -> str:
        """Return the canonical array name of `node`: ERR, MIXP in $MIX and A_INITIAL are aliases."""
        if node.name == "ERR":
            return "ETA" if self._scope.single_subject else "EPS"
        if node.name == "MIXP" and self._record == "MIX":
            return "P"
        return "A_0" if node.name == "A_INITIAL" else node.name

    def _build_arithmetic(self, name: str, operands: tuple[Expression, ...]) -> Expression:
        first, last = operands[0], operands[-1]
        if name == "NEG" and isinstance(first, Number):
            return Number(-first.value)
        if self._scope.abbreviations.protect and name == "/":
            return Operation("*", (first, Operation("PDZ", (last,))))
        # An integer power needs no protection, and its base may be negative.
        if self._scope.abbreviations.protect and name == "**" and _get_integer_value(last) is None:
            return Operation("PEXP", (Operation("*", (last, Operation("PLOG", (first,)))),))
        return Operation(name, operands)

    def _resolve_scalar(self, node: NameNode) -> Expression:
        scope, name, record = self._scope, node.name, self._record
        declared = scope.abbreviations.declarations.get(name)
        is_supplied = record in names.ENGINE_INPUTS.get(name, ()) and name not in names.ENGINE_INPUT_ARRAYS
        if name in scope.labels and (name, record) != ("T", "DES"):
            return Symbol(SymbolKind.DATA, scope.labels[name], (Number(1.0),) if record == "MIX" else ())
        if is_supplied and name not in scope.assigned[record]:
            return Symbol(SymbolKind.RESERVED, name)
        if (declared and not declared.shape) or name in names.ENGINE_FLAGS:
            return Symbol(SymbolKind.VARIABLE, name)
        if name in scope.get_visible_variables(record) and not declared:
            return self._resolve_variable(node)
        if name == "MIXP":
            return self._resolve_subscripted_name(
                NameNode(name, (NameNode("MIXNUM", (), node.position),), node.position)
            )
        if declared or name in names.PARAMETER_KINDS or name in names.ENGINE_INPUT_ARRAYS or name == "ERR":
            raise make_input_error(f"{name} needs an index", node.position, f"For example: {name}(1)")
        if scope.can_be_undefined(name, record):
            hint = "NM-TRAN does not check names beside verbatim code. Define it."
            scope.notices.append(Diagnostic(f"{name} is not defined, so it is 0", node.position, hint))
            return Number(0.0)
        raise scope.make_undefined_error(node, record)

    def _resolve_variable(self, node: NameNode) -> Symbol:
        scope = self._scope
        name = scope.get_variable_name(node.name, self._record)
        if name not in scope.defined:
            scope.defined.add(name)
            hint = "Here it has the value that an earlier record left, or else 0."
            scope.notices.append(
                Diagnostic(f"{node.name} is read before it is assigned", node.position, hint)
            )
        return Symbol(SymbolKind.VARIABLE, name)

    def _resolve_subscripted_name(self, node: NameNode) -> Expression:
        scope, name = self._scope, self.resolve_array_name(node)
        if element := self.resolve_array_element(node):
            return element
        if name in names.FUNCTIONS:
            return self._resolve_call(names.FUNCTIONS[name], node)
        if name in names.PARAMETER_KINDS:
            return self._resolve_parameter(name, node)
        if name in names.MATRIX_KINDS:
            matrix_element = (
                NameNode(name, node.arguments * 2, node.position) if len(node.arguments) == 1 else node
            )
            return Symbol(
                names.MATRIX_KINDS[name],
                name,
                self._resolve_indices(name, matrix_element, scope.get_max_indices(name)),
            )
        if self._record == "MIX" and name in scope.labels:
            return Symbol(
                SymbolKind.DATA, scope.labels[name], self._resolve_indices(name, node, (MAX_ARRAY_SIZE,))
            )
        if self._record == "MIX" and name == "TEMPLT":
            (index,) = self._resolve_indices(name, node, scope.get_max_indices(name))
            assert isinstance(index, Number)
            return Symbol(SymbolKind.DATA, scope.retained_labels[int(index.value) - 1])
        if name == "A" and scope.compartments is not None and self._record != "MIX":
            return Symbol(
                SymbolKind.AMOUNT, name, self._resolve_indices(name, node, scope.get_max_indices(name))
            )
        if name == "MIXP" and "MIX" not in scope.sources:
            raise make_input_error("MIXP needs a $MIX record", node.position)
        if name in names.ENGINE_INPUT_ARRAYS and self._record in names.ENGINE_INPUTS[name]:
            indices = self._resolve_indices(name, node, scope.get_max_indices(name))
            if name in ("MPAST", "MNEXT"):
                self._extend_array("MTIME", self._get_required_shape("MTIME", indices[0]))
            return Symbol(SymbolKind.RESERVED, name, indices)
        raise scope.make_undefined_error(node, self._record)

    def _resolve_call(self, function: str, node: NameNode) -> Expression:
        arguments = tuple(map(self.resolve_value, node.arguments))
        if function in ("MIN", "MAX") and len(arguments) > 1:
            return reduce(lambda left, right: Operation(function, (left, right)), arguments)
        if function in ("MIN", "MAX", "MOD") and len(arguments) != 2:
            raise make_input_error(f"{node.name} needs two arguments", node.position)
        if function != "MOD" and len(arguments) != 1:
            raise make_input_error(f"{node.name} takes one argument", node.position)
        if self._scope.abbreviations.protect:
            return Operation(names.PROTECTED_FUNCTIONS.get(function, function), arguments)
        return Operation(function, arguments)

    def _resolve_parameter(self, name: str, node: NameNode) -> Symbol:
        if self._record not in _RANDOM_RECORDS.get(name, (self._record,)):
            hint = (
                "Use it in $ERROR." if name == "EPS" else "Use it in $PK, in a variable that this code reads."
            )
            raise make_input_error(f"{node.name} is not available in ${self._record}", node.position, hint)
        first = node.arguments[0]
        if len(node.arguments) == 1 and isinstance(first, NameNode) and not first.arguments:
            selection = self._scope.abbreviations.selections.get((name, first.name))
            if selection:
                return self._resolve_selection(name, first, selection)
        return Symbol(
            names.PARAMETER_KINDS[name],
            name,
            self._resolve_indices(name, node, self._scope.get_max_indices(name)),
        )

    def _resolve_selection(self, name: str, key: NameNode, selection: ParameterSelection) -> Symbol:
        """Return a temporary that holds the parameter selected by the data item in `key`, or else 0."""
        parts = key.name.split("_")
        candidates = [
            "_".join(side)
            for split_index in range(len(parts))
            for side in (parts[split_index:], parts[:split_index])
        ]
        label = next(
            (self._scope.labels[candidate] for candidate in candidates if candidate in self._scope.labels),
            None,
        )
        if label is None:
            raise make_input_error(f"{key.name} names no data item to select {name} by", selection.position)
        temporary = Symbol(SymbolKind.VARIABLE, f"{name}_{key.name}__")
        statements: list[Statement] = [Assign(temporary, Number(0.0), key.position)]
        for value, number in enumerate(selection.numbers, 1):
            if number:
                parameter_node = NameNode(
                    name, (LiteralNode(float(number), selection.position),), selection.position
                )
                is_selected = Operation(
                    "==", (Operation("INT", (Symbol(SymbolKind.DATA, label),)), Number(float(value)))
                )
                assign = Assign(temporary, self._resolve_parameter(name, parameter_node), key.position)
                statements.append(If(is_selected, (assign,), (), key.position))
        self._prelude[temporary] = statements
        return temporary

    def _resolve_indices(self, array: str, node: NameNode, limits: tuple[int, ...]) -> tuple[Expression, ...]:
        if len(node.arguments) != len(limits):
            raise make_input_error(
                f"{node.name} takes {'two indices' if limits[1:] else 'one index'}", node.position
            )
        indices = tuple(self._resolve_index(array, argument) for argument in node.arguments)
        for index, limit in zip(indices, limits, strict=True):
            if not isinstance(index, Number):
                if array in _CONSTANT_INDEX:
                    raise make_input_error(f"the index of {node.name} must be a constant", node.position)
            elif index is not _ERROR_PLACEHOLDER and not (
                _get_integer_value(index) and 1 <= index.value <= limit
            ):
                raise make_input_error(
                    f"there is no {node.name}({index.value:g})",
                    node.position,
                    _describe_index_range(array, limit),
                )
        return indices

    def _resolve_index(self, array: str, node: ExpressionNode) -> Expression:
        """Indices use integer arithmetic, so quotients are truncated. Constant indices are folded."""
        if (
            isinstance(node, NameNode)
            and not node.arguments
            and node.name in self._scope.get_index_names(array)
        ):
            return Number(float(self._scope.get_index_names(array)[node.name]))
        if not isinstance(node, OperatorNode) or node.name not in ("+", "-", "*", "/"):
            return self.resolve_value(node)
        left, right = (self._resolve_index(array, operand) for operand in node.operands)
        a, b = _get_integer_value(left), _get_integer_value(right)
        if a is not None and b and max(abs(a), abs(b)) < 2**31:
            return Number(float({"+": a + b, "-": a - b, "*": a * b, "/": int(a / b)}[node.name]))
        if b == 0 and node.name in "+-":
            return left
        operation = Operation(node.name, (left, right))
        return Operation("INT", (operation,)) if node.name == "/" else operation

    def _extend_array(self, array: str, shape: tuple[int, ...]) -> None:
        self._scope.arrays[array] = max(shape, self._scope.arrays.get(array, ()))

    def _get_required_shape(self, array: str, index: Expression) -> tuple[int, ...]:
        """Return the shape that the engine's `array` needs to contain `index`."""
        abbreviations = self._scope.abbreviations
        if array == "COM":
            return (max(abbreviations.common_size, _get_integer_value(index) or 1),)
        if array in ("MTIME", "P"):
            size = "PCT" if array == "MTIME" else "MMX" if self._record == "MIX" else "PG"
            return (_get_integer_value(index) or abbreviations.sizes[size],)
        return self._scope.get_max_indices(array)


def _get_integer_value(expression: Expression) -> int | None:
    if isinstance(expression, Number) and float(expression.value).is_integer():
        return int(expression.value)
    return None


def _describe_index_range(array: str, limit: int) -> str:
    record = {"THETA": "$THETA", "ETA": "$OMEGA", "EPS": "$SIGMA"}.get(array)
    if record:
        return f"{record} defines {limit or 'none'}."
    return f"The index runs from 1 to {limit}."
