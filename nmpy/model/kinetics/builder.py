"""Binds the compartments to their $PK parameters."""

import re
from dataclasses import replace

from nmpy.common.errors import Diagnostic, Position
from nmpy.control.code.record_options import SubroutinesSpec
from nmpy.control.code.syntax import iter_name_nodes
from nmpy.control.input_errors import ErrorCollector
from nmpy.data.dataset import CompartmentRules
from nmpy.model.ir.nodes import Assign, Block, Code, Symbol, SymbolKind, iter_statements, iter_symbols
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import iter_read_symbols
from nmpy.model.kinetics import advans
from nmpy.model.kinetics.compartments import Compartment, ErrorCalls, Kinetics, PkCalls, Transfer
from nmpy.model.kinetics.layout import CompartmentLayout
from nmpy.model.semantic.scope import CodeScope

_MIN_RELATIVE_DIGITS = 6  # with fewer, the objective is too noisy for a search
MAX_RELATIVE_DIGITS = 12  # the limit set by rounding errors
_RATE_CONSTANT = re.compile(r"K([0-9]+)(?:T([0-9]+))?")
_RATE_CONSTANT_LIKE = re.compile(rf"K|KA|KEL?|{_RATE_CONSTANT.pattern}")


class KineticsBuilder:
    """Builds `Kinetics` from a layout and code. Errors are added to `errors`, notices to `scope.notices`."""

    def __init__(
        self,
        layout: CompartmentLayout,
        subroutines: SubroutinesSpec,
        scope: CodeScope,
        code: Code,
        errors: ErrorCollector,
    ) -> None:
        self._layout = layout
        self._subroutines = subroutines
        self._scope = scope
        self._code = code
        self._errors = errors
        self._defined: dict[str, Position | None] = {}  # the scalars of $PK, each where it is first assigned
        for statement in iter_statements(code.pk):
            if isinstance(statement, Assign) and statement.target == Symbol(
                SymbolKind.VARIABLE, statement.target.name
            ):
                self._defined.setdefault(statement.target.name, statement.position)

    def build_kinetics(self) -> Kinetics:
        """Return the compartments, transfers, tolerances and calling protocols."""
        layout = self._layout
        output = len(layout.compartments) + 1
        kinetics = Kinetics(
            layout.advan,
            tuple(
                self._attach_parameters(compartment, n)
                for n, compartment in enumerate(layout.compartments, 1)
            ),
            Compartment(
                "OUTPUT",
                initially_on=False,
                may_be_dosed=False,
                scale=self._find_optional_parameter(f"S{output}", "S0"),
                bioavailability=self._find_optional_parameter(f"F{output}", "F0", "FO"),
            ),
            layout.default_dose,
            layout.default_observation,
            self._build_transfers(),
            self._find_optional_parameter("XSCALE", "TSCALE"),
            pk_calls=self._determine_pk_calls(),
            error_calls=ErrorCalls(self._get_call_flag("ERROR", default=-1)),
        )
        return self._apply_tolerances(kinetics)

    def build_equations(self) -> Block:
        """Return the differential equations; an empty block if the ADVAN has none."""
        return (
            advans.build_michaelis_menten_equation(self._require_parameter)
            if self._is_michaelis_menten
            else self._code.des
        )

    @property
    def _is_michaelis_menten(self) -> bool:
        return self._layout.advan == advans.MICHAELIS_MENTEN

    def _attach_parameters(self, compartment: Compartment, number: int) -> Compartment:
        for name in (f"S{number}", f"F{number}", f"ALAG{number}"):
            self._check_data_label(name)
        is_central = compartment.name == "CENTRAL" and self._layout.names.index("CENTRAL") + 1 == number
        return replace(
            compartment,
            scale=self._find_optional_parameter(f"S{number}", *(["SC"] if is_central else [])),
            bioavailability=self._find_optional_parameter(f"F{number}"),
            rate=self._find_optional_parameter(f"R{number}"),
            duration=self._find_optional_parameter(f"D{number}"),
            lag=self._find_optional_parameter(f"ALAG{number}"),
        )

    def _check_data_label(self, name: str) -> None:
        """PREDPP takes a parameter only from $PK, so an unread data item of its name would have no effect."""
        for item in self._scope.context.input.items:
            if item.label == name and not item.dropped:
                code = self._code.record_statements
                if all(symbol.name != name for symbol in iter_read_symbols(code)):
                    hint = f"Label the column {name}_DATA. To use it, write {name}={name}_DATA in $PK."
                    self._errors.add_error(
                        f"the data item {name} has the name of a PK parameter", item.position, hint
                    )

    def _find_optional_parameter(self, *spellings: str) -> str | None:
        """Return whichever of `spellings` $PK assigns first, or None."""
        used = [name for name in spellings if name in self._defined]
        if len(used) > 1:
            used.sort(key=list(self._defined).index)
            message = f"{used[0]} and {used[1]} name the same parameter; {used[0]} is used"
            self._scope.notices.append(Diagnostic(message, self._defined[used[1]]))
        return used[0] if used else None

    def _require_parameter(self, name: str) -> Symbol:
        if name not in self._defined:
            choice = f"ADVAN{self._layout.advan} TRANS{self._subroutines.trans}"
            hint = ""
            if name == "K" and "CL" in self._defined:
                fixed = advans.MAMMILLARY_MODELS[self._layout.advan]
                hint = f"For clearances and volumes, choose TRANS{4 if fixed.peripheral_count else 2}."
            self._errors.add_error(
                f"$PK does not define {name}, which {choice} needs", self._subroutines.position, hint
            )
        return Symbol(SymbolKind.VARIABLE, name)

    def _resolve_basic_parameter(self, name: str) -> Symbol:
        """Return the basic parameter `name`, or its form with compartment numbers, such as K20 or V2."""
        model = advans.MAMMILLARY_MODELS[self._layout.advan]
        volume = "V" if model.peripheral_count else f"V{model.central}"  # else V2 might be the peripheral one
        numbered = {"K": f"K{model.central}0", "V": volume}.get(name, name)
        return self._require_parameter(
            numbered if name not in self._defined and numbered in self._defined else name
        )

    def _build_transfers(self) -> tuple[Transfer, ...]:
        advan = self._layout.advan
        if advan in advans.GENERAL_LINEAR:
            return self._build_named_transfers()
        if advan in advans.MAMMILLARY_MODELS and not self._is_michaelis_menten:
            return advans.MAMMILLARY_MODELS[advan].build_transfers(
                self._subroutines.trans, self._resolve_basic_parameter
            )
        return ()

    def _build_named_transfers(self) -> tuple[Transfer, ...]:
        """Return the transfers that $PK defines by the names Kij and KiTj."""
        flows: dict[tuple[int, int], str] = {}
        output = len(self._layout.compartments) + 1
        for name, position in self._defined.items():
            pairs = _parse_compartment_pairs(name, output)
            if len(pairs) > 1:
                hint = f"Write {' or '.join(f'K{source}T{target}' for source, target in pairs)}."
                self._errors.add_error(f"the rate constant {name} is ambiguous", position, hint)
            for source, target in pairs[:1]:
                other = flows.setdefault((source, target % output), name)
                if other != name:
                    self._errors.add_error(f"{other} and {name} name the same rate constant", position)
        if not flows:
            message = f"$PK defines no rate constant, such as K10 or K1T2, for ADVAN{self._layout.advan}"
            self._errors.add_error(message, self._subroutines.position)
        else:
            self._check_unused_rate_constants(flows)
        return tuple(
            Transfer(*pair, Symbol(SymbolKind.VARIABLE, name)) for pair, name in sorted(flows.items())
        )

    def _check_unused_rate_constants(self, flows: dict[tuple[int, int], str]) -> None:
        """Report a name such as K, KA or K45 that defines no transfer and that no transfer depends on."""
        dependencies = _find_dependencies(self._code.pk, set(flows.values()))
        read_names = {symbol.name for symbol in iter_read_symbols(self._code.pk + self._code.error)}
        has_elimination = any(target == 0 for _, target in flows)
        for name, position in self._defined.items():
            if name in dependencies or not _RATE_CONSTANT_LIKE.fullmatch(name):
                continue
            message = f"{name} is not a rate constant of this ADVAN{self._layout.advan} model"
            hint = (
                "Write Kij or KiTj for the flow from compartment i to j, and Ki0 for elimination; "
                f"the compartments are 1 to {len(self._layout.compartments)}."
            )
            if name not in read_names and name != "K" and has_elimination:
                self._scope.notices.append(Diagnostic(message, position, hint))
            elif name not in read_names or (name == "K" and not has_elimination):
                self._errors.add_error(message, position, hint)

    def _determine_pk_calls(self) -> PkCalls:
        source = self._scope.sources.get("PK")
        used = {node.name for node in iter_name_nodes(source.statements)} if source else set()
        return PkCalls(self._get_call_flag("PK", default=-2 if used & {"DOSREC", "DOSTIM", "MTIME"} else -1))

    def _get_call_flag(self, record: str, default: int) -> int:
        source = self._scope.sources.get(record)
        return default if source is None or source.call_flag is None else source.call_flag

    def _apply_tolerances(self, kinetics: Kinetics) -> Kinetics:
        """Apply the tightest requested tolerances, since one pair applies to all compartments and steps."""
        relative, absolute = self._subroutines.relative_digits, self._subroutines.absolute_digits
        if relative:
            digits = min(max(*relative, _MIN_RELATIVE_DIGITS), MAX_RELATIVE_DIGITS)
            kinetics = replace(kinetics, relative_tolerance=10.0**-digits)
        return replace(kinetics, absolute_tolerance=10.0 ** -max(absolute)) if absolute else kinetics


def build_compartment_rules(kinetics: Kinetics) -> CompartmentRules:
    """Return the constraints that `kinetics` imposes on the data items CMT, PCMT and RATE."""
    numbered = list(enumerate((*kinetics.compartments, kinetics.output), 1))
    return CompartmentRules(
        len(kinetics.compartments),
        kinetics.default_dose,
        kinetics.default_observation,
        dosable=frozenset(number for number, compartment in numbered if compartment.may_be_dosed),
        may_turn_off=frozenset(number for number, compartment in numbered if compartment.may_turn_off),
        modelled_rate=frozenset(number for number, compartment in numbered if compartment.rate),
        modelled_duration=frozenset(number for number, compartment in numbered if compartment.duration),
        initially_off=frozenset(number for number, compartment in numbered if not compartment.initially_on),
    )


def _find_dependencies(block: Block, names: set[str]) -> set[str]:
    """Return `names` and every variable that they depend on in `block`, transitively."""
    steps = [step for step in iter_assignments(block) if step.target.name in names]
    dependencies = names | {symbol.name for step in steps for symbol in iter_symbols(step.value)}
    return names if dependencies == names else _find_dependencies(block, dependencies)


def _parse_compartment_pairs(name: str, output: int) -> list[tuple[int, int]]:
    """Return every (source, target) pair that the rate constant `name` can denote."""
    match = _RATE_CONSTANT.fullmatch(name)
    if not match:
        return []
    digits = match[1]
    splits = (
        [(digits, match[2])]
        if match[2]
        else [(digits[:offset], digits[offset:]) for offset in range(1, len(digits))]
    )
    pairs = [(int(i), int(j)) for i, j in splits if (i, j) == (str(int(i)), str(int(j)))]
    return [(i, j) for i, j in pairs if 0 < i < output and j <= output and i != j]
