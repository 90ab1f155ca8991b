"""The options of $SUBROUTINES, $MODEL and $ABBREVIATED, and the settings of $TOL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from nmpy.common.errors import Position
from nmpy.control.code.statement_text import split_statements
from nmpy.control.input_errors import ErrorCollector
from nmpy.control.options import (
    OptionSpec,
    OptionValueKind,
    ParsedOption,
    SupportLevel,
    find_option,
    parse_option_terms,
    parse_options,
)
from nmpy.control.records import ControlRecord
from nmpy.control.terms import split_terms

MAX_COMPARTMENTS = 999
MAX_ARRAY_SIZE = 100_000

_NO_FORTRAN = "nmpy compiles no Fortran. Write the routine as abbreviated code."
_USER_ROUTINES = ("PRED", "PK", "ERROR", "MODEL", "DES", "AES", "INFN", "MIX", "PRIOR", "CRIT", "CONTR")
_USER_ROUTINES_OF_NONMEM = ("CCONTR", "USMETA", "SPTWO", "OTHER", "THETAI", "THETAR")
_DIGIT_LIMITS = (0, 99)

SUBROUTINES_OPTIONS = (
    OptionSpec("ADVAN", OptionValueKind.TEXT),
    OptionSpec("TRANS", OptionValueKind.TEXT),
    OptionSpec(
        "SS",
        OptionValueKind.TEXT,
        support=SupportLevel.ACCEPTED,
        note="Every solver finds its own steady state.",
    ),
    *(
        OptionSpec(name, OptionValueKind.INTEGER, limits=_DIGIT_LIMITS)
        for name in ("TOL", "ATOL", "SSTOL", "SSATOL")
    ),
    *(
        OptionSpec(name, OptionValueKind.INTEGER, limits=_DIGIT_LIMITS)
        for name in ("TOLC", "ATOLC", "SSTOLC", "SSATOLC")
    ),
    OptionSpec(
        "SUBROUTINES",
        OptionValueKind.TEXT,
        support=SupportLevel.ACCEPTED,
        note="It only says how NM-TRAN supplies code.",
    ),
    OptionSpec(
        "DP", aliases=("DOUBLE",), support=SupportLevel.ACCEPTED, note="Everything is in double precision."
    ),
    *(
        OptionSpec(name, OptionValueKind.TEXT, support=SupportLevel.REFUSED, note=_NO_FORTRAN)
        for name in _USER_ROUTINES + _USER_ROUTINES_OF_NONMEM
    ),
)

_NO_EQUILIBRIUM = "Equilibrium compartments need $AES, which is not built."
MODEL_OPTIONS = (
    OptionSpec("COMPARTMENT", OptionValueKind.TERM),
    OptionSpec(
        "NCOMPARTMENTS", OptionValueKind.INTEGER, aliases=("NCM", "NCOMPS"), limits=(1, MAX_COMPARTMENTS)
    ),
    OptionSpec(
        "NEQUILIBRIUM",
        OptionValueKind.INTEGER,
        support=SupportLevel.REFUSED,
        note=_NO_EQUILIBRIUM,
        no_op_values=(0,),
    ),
    OptionSpec(
        "NPARAMETERS",
        OptionValueKind.INTEGER,
        aliases=("NPARAMS",),
        support=SupportLevel.ACCEPTED,
        note="The code decides the number of parameters.",
    ),
    OptionSpec("I_SS", OptionValueKind.INTEGER, limits=(0, 3)),
    OptionSpec("LINK", support=SupportLevel.REFUSED, note="Define the rate constants Kij in $PK."),
)

COMPARTMENT_ATTRIBUTES = (
    OptionSpec("INITIALOFF"),
    OptionSpec("NOOFF"),
    OptionSpec("NODOSE"),
    OptionSpec("DEFOBSERVATION"),
    OptionSpec("DEFDOSE"),
    OptionSpec("EQUILIBRIUM", support=SupportLevel.REFUSED, note=_NO_EQUILIBRIUM),
    OptionSpec("EXCLUDE", support=SupportLevel.REFUSED),
)

_DERIVATIVE_CODE = "They select NM-TRAN's derivative code; nmpy generates what each step needs."
_MU_WARNINGS = "They only switch NM-TRAN's warnings about MU referencing."
ABBREVIATED_OPTIONS = (
    OptionSpec("COMRES", OptionValueKind.INTEGER, limits=(-1, MAX_ARRAY_SIZE)),
    OptionSpec("COMSAV", OptionValueKind.INTEGER, limits=(-1, MAX_ARRAY_SIZE)),
    OptionSpec("PROTECT"),
    OptionSpec("REPLACE"),
    OptionSpec("DECLARE"),
    *(
        OptionSpec(name, OptionValueKind.TEXT, support=SupportLevel.ACCEPTED, note=_DERIVATIVE_CODE)
        for name in ("DERIV2", "DERIV1", "DES")
    ),
    *(
        OptionSpec(name, support=SupportLevel.ACCEPTED, note=_DERIVATIVE_CODE)
        for name in ("FASTDER", "NOFASTDER")
    ),
    *(
        OptionSpec(name, support=SupportLevel.ACCEPTED, note=_MU_WARNINGS)
        for name in ("CHECKMU", "NOCHECKMU")
    ),
    OptionSpec("FUNCTION", OptionValueKind.TEXT, support=SupportLevel.REFUSED, note=_NO_FORTRAN),
    OptionSpec(
        "VECTOR", OptionValueKind.TEXT, support=SupportLevel.REFUSED, note="Declare an array with DECLARE."
    ),
)

_TOLERANCE = re.compile(r"(A?)NRDC?\s*(?:\(\s*[0-9]+\s*\))?\s*=\s*([0-9]{1,2})", re.I)
_MIN_LEADING_ATTRIBUTE_LENGTH = 5  # a shorter first word, such as INIT or EXC, is a compartment name


@dataclass
class SubroutinesSpec:
    """The contents of $SUBROUTINES and $TOL. `position` is that of the ADVAN option."""

    advan: int | None = None
    trans: int = 1
    relative_digits: list[int] = field(default_factory=list)  # all TOL values given
    absolute_digits: list[int] = field(default_factory=list)
    position: Position | None = None


@dataclass(frozen=True)
class CompartmentSpec:
    name: str
    attributes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ModelSpec:
    """The contents of $MODEL."""

    compartments: tuple[CompartmentSpec, ...]
    initial_steady_state: int  # I_SS
    position: Position


def read_subroutines(
    records: Sequence[ControlRecord], tol: Sequence[ControlRecord], errors: ErrorCollector
) -> SubroutinesSpec:
    """Read the $SUBROUTINES `records` and the $TOL records `tol`. Input errors are added to `errors`."""
    spec = SubroutinesSpec()
    for option in _parse_record_options(records, SUBROUTINES_OPTIONS, errors):
        if option.name in ("ADVAN", "TRANS"):
            _select_routine(option, spec, errors)
        else:
            digits = spec.absolute_digits if "ATOL" in option.name else spec.relative_digits
            digits.append(int(option.number))
    for statement in (statement for record in tol for statement in split_statements(record.lines)):
        if match := _TOLERANCE.fullmatch(statement.text):
            (spec.absolute_digits if match[1] else spec.relative_digits).append(int(match[2]))
        else:
            errors.add_error("$TOL takes only lines such as NRD=6 or ANRD(1)=12", statement.get_position())
    return spec


def read_model_spec(records: Sequence[ControlRecord], errors: ErrorCollector) -> ModelSpec:
    """Read one or more $MODEL `records`. Input errors are added to `errors`."""
    options = []
    for record in records:
        with errors.collect_errors():
            options += _parse_model_options(record, errors)
    listed = [option for option in options if option.name in ("COMPARTMENT", "")]
    values = {option.name: int(option.number) for option in options}
    count = values.get("NCOMPARTMENTS", min(len(listed), MAX_COMPARTMENTS))
    if len(listed) > count:
        message = f"$MODEL is limited to {count} by NCOMPARTMENTS but lists {len(listed)} compartments"
        errors.add_error(message, listed[count].position)
    compartments = [_read_compartment(option, number, errors) for number, option in enumerate(listed, 1)]
    compartments += [CompartmentSpec(f"COMP{number + 1}") for number in range(len(listed), count)]
    return ModelSpec(tuple(compartments), values.get("I_SS", 0), records[0].position)


def _parse_model_options(record: ControlRecord, errors: ErrorCollector) -> list[ParsedOption]:
    """A COMP without a value defines an unnamed compartment, and is returned as an operand."""
    terms = split_terms(record)
    valueless_offsets = {
        term.start
        for term, following in zip_longest(terms, terms[1:])
        if find_option(term.word, MODEL_OPTIONS) is find_option("COMP", MODEL_OPTIONS)
        and (following is None or following.text == "," or find_option(following.word, MODEL_OPTIONS))
    }
    return parse_option_terms(
        record.name, terms, MODEL_OPTIONS, errors, lambda term: term.start in valueless_offsets
    )


def _parse_record_options(
    records: Sequence[ControlRecord], table: Sequence[OptionSpec], errors: ErrorCollector
) -> list[ParsedOption]:
    return [option for record in records for option in parse_options(record, table, errors)]


def _select_routine(option: ParsedOption, spec: SubroutinesSpec, errors: ErrorCollector) -> None:
    match = re.fullmatch(rf"(?:{option.name})?([0-9]{{1,9}})", option.text.upper())
    if not match:
        errors.add_error(
            f"the user's {option.name} {option.text} is not supported", option.position, _NO_FORTRAN
        )
    elif option.name == "ADVAN":
        spec.advan, spec.position = int(match[1]), option.position
    else:
        spec.trans = int(match[1])


def _read_compartment(option: ParsedOption, number: int, errors: ErrorCollector) -> CompartmentSpec:
    terms, name = option.term.elements if option.name else [], f"COMP{number}"
    first = terms[0].word if terms else ""
    if first and not (
        len(first) >= _MIN_LEADING_ATTRIBUTE_LENGTH and find_option(first, COMPARTMENT_ATTRIBUTES)
    ):
        name = terms.pop(0).unquoted.upper()
    attributes = parse_option_terms("MODEL", terms, COMPARTMENT_ATTRIBUTES, errors)
    return CompartmentSpec(name, frozenset(attribute.name for attribute in attributes))
