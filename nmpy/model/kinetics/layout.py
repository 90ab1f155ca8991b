"""The compartments that $SUBROUTINES and $MODEL define, before any code is analysed."""

from dataclasses import dataclass

from nmpy.common.errors import Position
from nmpy.control.code.record_options import ModelSpec, SubroutinesSpec
from nmpy.control.input_errors import make_input_error
from nmpy.control.options import make_unsupported_error
from nmpy.model.kinetics import advans
from nmpy.model.kinetics.compartments import Compartment


@dataclass(frozen=True)
class CompartmentLayout:
    """The compartments without $PK parameters or the output compartment. Numbers are 1-based."""

    advan: int
    compartments: tuple[Compartment, ...]
    default_dose: int
    default_observation: int

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(compartment.name for compartment in self.compartments)


def build_compartment_layout(
    subroutines: SubroutinesSpec, model: ModelSpec | None, code_position: Position
) -> CompartmentLayout:
    """Return the layout. Raises InputError for a missing or invalid ADVAN, TRANS or $MODEL."""
    advan, position = subroutines.advan, subroutines.position
    if advan is None:
        raise make_input_error(
            "no ADVAN is chosen for this code", code_position, "Add, say, $SUBROUTINES ADVAN1."
        )
    if advan in advans.DELAY_DIFFERENTIAL:
        raise make_unsupported_error(f"ADVAN{advan}, for delay differential equations,", position)
    mammillary_model = advans.MAMMILLARY_MODELS.get(advan)
    if not mammillary_model and advan not in advans.GENERAL_LINEAR | advans.GENERAL_NONLINEAR:
        raise make_input_error(f"there is no ADVAN{advan}", position)
    translators = mammillary_model.translators if mammillary_model else (1,)
    if subroutines.trans not in translators:
        hint = f"Choose from {', '.join(f'TRANS{trans}' for trans in translators)}."
        raise make_input_error(f"ADVAN{advan} does not take TRANS{subroutines.trans}", position, hint)
    if mammillary_model:
        return CompartmentLayout(advan, mammillary_model.compartments, 1, mammillary_model.central)
    if not model or not model.compartments:
        raise make_input_error(f"ADVAN{advan} needs a $MODEL record that lists its compartments", position)
    return _build_general_layout(advan, model)


def _build_general_layout(advan: int, model: ModelSpec) -> CompartmentLayout:
    compartments = tuple(
        Compartment(
            spec.name,
            initially_on="INITIALOFF" not in spec.attributes,
            may_turn_off="NOOFF" not in spec.attributes,
            may_be_dosed="NODOSE" not in spec.attributes,
        )
        for spec in model.compartments
    )
    all_numbers = list(range(1, len(compartments) + 1))
    dosable = [number for number in all_numbers if compartments[number - 1].may_be_dosed]
    dose = _select_default_compartment(model, "DEFDOSE", "DEPOT", dosable or all_numbers)
    return CompartmentLayout(
        advan,
        compartments,
        dose,
        _select_default_compartment(model, "DEFOBSERVATION", "CENTRAL", all_numbers),
    )


def _select_default_compartment(
    model: ModelSpec, attribute: str, default_name: str, eligible: list[int]
) -> int:
    """Return the compartment with `attribute`, else the first eligible `default_name`, else `eligible[0]`."""
    marked = [number for number, spec in enumerate(model.compartments, 1) if attribute in spec.attributes]
    if len(marked) > 1:
        raise make_input_error(
            f"compartments {marked[0]} and {marked[1]} are both {attribute}", model.position
        )
    named = [number for number in eligible if model.compartments[number - 1].name == default_name]
    return (marked or named or eligible)[0]
