"""The symbol table of a problem's code records."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.code.abbreviated_record import Abbreviations
from nmpy.control.code.record_options import MAX_ARRAY_SIZE
from nmpy.control.code.syntax import (
    AssignmentNode,
    CommandNode,
    NameNode,
    ParsedCode,
    iter_name_nodes,
    iter_statement_nodes,
)
from nmpy.control.input_errors import format_spelling_hint, make_input_error
from nmpy.control.options import make_unsupported_error
from nmpy.model.semantic import reserved_names as names
from nmpy.model.semantic.context import CodeContext

MAX_PARAMETERS = 1000  # the largest index where the count is unknown, and of MTIME and P


@dataclass
class CodeScope:
    """State shared by the resolvers of all code records, which update `arrays` and `defined`."""

    context: CodeContext
    abbreviations: Abbreviations
    sources: Mapping[str, ParsedCode]  # by the name of the record
    compartments: tuple[str, ...] | None  # their names; None for $PRED, and empty if they could not be read
    notices: list[Diagnostic] = field(default_factory=list)
    arrays: dict[str, tuple[int, ...]] = field(default_factory=dict)  # the shapes of those resolved so far
    defined: set[str] = field(default_factory=set)  # the variables assigned so far, in execution order

    def __post_init__(self) -> None:
        self.assigned = {record: _collect_assigned_names(source) for record, source in self.sources.items()}
        self._shared = frozenset().union(
            *(assigned for name, assigned in self.assigned.items() if name != "MIX")
        )
        # A scalar P, often a probability, must not be taken for the array of $MIX.
        self.renamed = {"P": "P_SCALAR__"} if "MIX" in self.sources and "P" in self._shared else {}
        self.renamed |= {  # MU_ECL is MU_1 if $OMEGA names the first ETA ECL
            f"MU_{label}": f"MU_{number}"
            for label, number in self.context.eta_names.items()
            if f"MU_{label}" in self._shared
        }
        self.retained_labels = [item.label for item in self.context.input.items if not item.dropped]
        self.labels = self._build_label_map()
        self.single_subject = self._is_single_subject()

    def get_visible_variables(self, record: str) -> frozenset[str]:
        """Return the scalars visible in `record`. $MIX has a separate namespace."""
        if record == "MIX":
            return self.assigned[record]
        return self._shared.union(self.renamed.values())

    def get_variable_name(self, name: str, record: str) -> str:
        """Return the IR name of variable `name`. It ends in two underscores if it had a conflict."""
        if record == "MIX":
            has_conflict = name == "P" or (name in self._shared and name != "NSPOP")
            return f"{name}_MIX__" if has_conflict else name
        return self.renamed.get(name, name)

    def get_parameter_count(self, name: str) -> int | None:
        """Return the length of THETA, ETA or EPS, or the order of OMEGA or SIGMA; None if it is unknown."""
        context = self.context
        counts = {"THETA": context.theta_count, "ETA": context.eta_count, "OMEGA": context.eta_count}
        return counts.get(name, context.eps_count)

    def get_index_names(self, array: str) -> Mapping[str, int]:
        """Return the names that are valid as an index of `array`, with their 1-based values."""
        if array in names.COMPARTMENT_ARRAYS:
            compartments = self.compartments or ()
            return {name: compartments.index(name) + 1 for name in compartments}
        if array in ("DOSREC", "TEMPLT"):
            retained = self.retained_labels
            return {
                spelling: retained.index(label) + 1
                for spelling, label in self.labels.items()
                if label in retained
            }
        context = self.context
        return {"THETA": context.theta_names, "ETA": context.eta_names, "EPS": context.eps_names}.get(
            array, {}
        )

    def get_max_indices(self, array: str) -> tuple[int, ...]:
        """Return the maximum index in each dimension of a predefined `array`."""
        if array in names.COMPARTMENT_ARRAYS and self.compartments:
            return (len(self.compartments) + (array == "A"),)  # the output compartment's amount can be read
        if array in ("DOSREC", "TEMPLT"):
            return (len(self.retained_labels),)
        if array == "CORRL2":
            level = self.get_parameter_count("ETA" if self.single_subject else "EPS")
            return (self.abbreviations.sizes["NO"], level or self.abbreviations.sizes["LVR"])
        if array in names.PARAMETER_KINDS or array in names.MATRIX_KINDS:
            count = self.get_parameter_count(array)
            return (MAX_PARAMETERS if count is None else count,) * (2 if array in names.MATRIX_KINDS else 1)
        return (MAX_ARRAY_SIZE if array == "COM" else MAX_PARAMETERS,)

    def can_be_undefined(self, name: str, record: str) -> bool:
        """Whether reading the undefined `name` in `record` is legal, as it is beside verbatim code."""
        is_known = (
            name in names.ENGINE_INPUTS or names.describe_unsupported_name(name) or self._is_dropped(name)
        )
        return self.sources[record].allows_undefined and not is_known

    def make_undefined_error(self, node: NameNode, record: str) -> InputError:
        """Return the error for a name that cannot be resolved in `record`, with a hint."""
        name, position = node.name, node.position
        if self._is_dropped(name):
            return make_input_error(f"{name} is dropped in $INPUT, so the code cannot read it", position)
        if feature := names.describe_unsupported_name(name):
            return make_unsupported_error(feature, position)
        if name in names.ENGINE_INPUTS:
            return make_input_error(f"{name} is not available in ${record}", position)
        if node.arguments:
            arrays = [*names.PARAMETER_KINDS, *names.ENGINE_OUTPUT_ARRAYS, *self.abbreviations.declarations]
            hint = (
                "The natural logarithm is LOG."
                if name == "LN"
                else format_spelling_hint(name, [*names.FUNCTIONS.values(), *arrays])
            )
            if name in self.labels or name in self.get_visible_variables(record):
                hint = "Is a * missing before the parenthesis?"
            hint = hint or f"An array needs $ABBREVIATED DECLARE {name}(n)."
            return make_input_error(f"{name} is neither a function nor an array", position, hint)
        supplied = [spelling for spelling, records in names.ENGINE_INPUTS.items() if record in records]
        hint = format_spelling_hint(name, [*self.labels, *self.get_visible_variables(record), *supplied])
        if parameter := re.fullmatch(r"(THETA|ETA|EPS|ERR)([0-9]+)", name):
            hint = f"Did you mean {parameter[1]}({parameter[2]})?"
        return make_input_error(f"{name} is not defined", position, hint)

    def _is_dropped(self, name: str) -> bool:
        return any(item.dropped and name in (item.label, item.synonym) for item in self.context.input.items)

    def _build_label_map(self) -> dict[str, str]:
        """Map each label and synonym of a data item to its label."""
        generated = () if self.compartments is None else ("EVID", "MDV")
        labels = {label: label for label in generated if label not in self._shared}
        for item in self.context.input.items:
            if not item.dropped:
                labels |= dict.fromkeys((item.label, item.synonym or item.label), item.label)
        return labels

    def _is_single_subject(self) -> bool:
        """NM-TRAN's rule (Guide IV, II.C.4): population data have two levels of random effects."""
        used = {
            node.name
            for source in self.sources.values()
            for node in iter_name_nodes(source.statements)
            if node.arguments
        }
        context = self.context
        return not (context.population or context.eps_count or "EPS" in used or {"ETA", "ERR"} <= used)


def _collect_assigned_names(source: ParsedCode) -> frozenset[str]:
    """Return the scalars that `source` assigns."""
    assigned = set()
    for statement in iter_statement_nodes(source.statements):
        if (
            isinstance(statement, AssignmentNode)
            and not statement.target.arguments
            and statement.target.name != "IERPRD"
        ):
            assigned.add(statement.target.name)
        elif isinstance(statement, CommandNode) and statement.keyword == "CALL":
            routine = statement.arguments[0]
            if isinstance(routine, NameNode) and routine.name == "RANDOM":
                assigned.add("R")
    return frozenset(assigned)
