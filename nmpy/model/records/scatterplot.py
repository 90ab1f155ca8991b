"""Reader of $SCATTERPLOT."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from nmpy.control import option_tables
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import ParsedOption, find_last_option
from nmpy.control.records import ControlRecord
from nmpy.model.records.output_items import OutputItemResolver
from nmpy.model.steps import OutputItem, ScatterplotSpec

_MAX_ITEM_PAIRS = 1000  # of one record
_MAX_BY = 2


def read_scatters(
    records: Sequence[ControlRecord], resolver: OutputItemResolver, errors: ErrorCollector
) -> tuple[ScatterplotSpec, ...]:
    """Return one plot per pair of items; none if any record is OMITTED. Errors are added to `errors`."""
    scatters: list[ScatterplotSpec] = []
    all_options: list[ParsedOption] = []
    for record in records:
        with errors.collect_errors():
            options = resolver.parse_record(record, option_tables.SCATTERPLOT, errors)
            all_options += options
            if not find_last_option(options, "OMITTED"):
                scatters += _build_scatterplots(record, options, resolver)
    if find_last_option(all_options, "OMITTED"):
        return ()
    conditional = find_last_option(all_options, "CONDITIONAL", "UNCONDITIONAL") != "UNCONDITIONAL"
    return tuple(replace(scatter, conditional=conditional) for scatter in scatters)


def _build_scatterplots(
    record: ControlRecord, options: list[ParsedOption], resolver: OutputItemResolver
) -> list[ScatterplotSpec]:
    ordinates, abscissas, by = (
        resolver.label_items(part, options) for part in _split_item_lists(record, options, resolver)
    )
    if len(by) > _MAX_BY:
        raise make_input_error(f"BY takes at most {_MAX_BY} items", record.position)
    if len(ordinates) * len(abscissas) > _MAX_ITEM_PAIRS:
        raise make_input_error(
            f"a $SCATTERPLOT record has at most {_MAX_ITEM_PAIRS} pairs of items", record.position
        )
    specified = {option.name: int(option.number) for option in options}
    return [
        ScatterplotSpec(
            ordinate,
            abscissa,
            by,
            unit_line="UNIT" in specified,
            ordinate_zero=_get_zero_line_option(options, "ORD0"),
            abscissa_zero=_get_zero_line_option(options, "ABS0"),
            first_only="FIRSTONLY" in specified,
            observations_only="OBSONLY" in specified,
            first_record=specified.get("FROM", 1),
            last_record=specified.get("TO"),
            position=record.position,
        )
        for ordinate, abscissa in product(ordinates, abscissas)
    ]


def _get_zero_line_option(options: list[ParsedOption], name: str) -> bool | None:
    specified = find_last_option(options, name, f"NO{name}")
    return specified == name if specified else None


def _split_item_lists(
    record: ControlRecord, options: list[ParsedOption], resolver: OutputItemResolver
) -> list[list[OutputItem]]:
    """Return the ordinates, the abscissas and the BY items. VS is optional between exactly two operands."""
    errors = ErrorCollector()
    operands: dict[str, list[list[OutputItem]]] = {"": [], "VS": [], "BY": []}
    current = operands[""]
    for option in options:
        if option.name:
            current = operands.get(option.name, current)
        else:
            current.append(resolver.resolve_operand(option.term, option_tables.SCATTERPLOT, errors))
    errors.raise_errors()
    if not operands["VS"] and len(operands[""]) == 2:
        operands["VS"].append(operands[""].pop())
    if not (operands[""] and operands["VS"]):
        raise make_input_error(
            "$SCATTERPLOT needs items before and after VS", record.position, "Write PRED VS DV."
        )
    return [[item for operand in part for item in operand] for part in operands.values()]
