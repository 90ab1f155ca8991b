"""Readers of $ETAS, $PHIS and $MSFI, which supply a problem's initial values."""

from collections import deque

from nmpy.control import numbers, option_tables
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import parse_option_terms, parse_options, pop_file_name
from nmpy.control.records import ControlRecord
from nmpy.control.terms import split_terms
from nmpy.model.problem import InitialEtas, SpecificationInput


def read_initial_etas(record: ControlRecord, eta_count: int | None, errors: ErrorCollector) -> InitialEtas:
    """Parse $ETAS or $PHIS. Values are zero-padded or truncated to `eta_count`, if that is nonzero.

    Raises InputError unless the record has exactly one of values and FILE.
    """
    options = parse_options(record, option_tables.ETAS, errors, lambda term: not term.text[0].isalpha())
    values = tuple(
        numbers.parse_real(option.text, option.position, f"${record.name}")
        for option in options
        if not option.name
    )
    options_by_name = {option.name: option for option in options}
    if bool(values) == ("FILE" in options_by_name):
        raise make_input_error(f"${record.name} needs either values or FILE", record.position)
    return InitialEtas(
        (values + (0.0,) * eta_count)[:eta_count] if values and eta_count else values,
        file=options_by_name["FILE"].text if "FILE" in options_by_name else None,
        table_number=int(options_by_name["TBLN"].number) if "TBLN" in options_by_name else 1,
        are_phis=record.name == "PHIS",
        position=record.position,
    )


def read_specification_input(record: ControlRecord, errors: ErrorCollector) -> SpecificationInput:
    """Parse $MSFI. Raises InputError if the file name is missing or NPOPETAS is invalid."""
    remaining = deque(split_terms(record))
    file = pop_file_name(record, remaining)
    population = None
    for npopetas in parse_option_terms("MSFI", remaining, option_tables.MSFI, errors):
        population = numbers.parse_integer(npopetas.text or "1", npopetas.term.position, "NPOPETAS") > 0
    return SpecificationInput(file.unquoted, file.position, population)
