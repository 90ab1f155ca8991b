"""Parser of $DATA: the data file and its read options."""

import re
from collections import deque
from dataclasses import replace

from lark import Token

from nmpy.common.errors import Position
from nmpy.control import numbers, option_tables
from nmpy.control.data_spec import DataSpec, InputSpec, RowFilter, TimeTranslation
from nmpy.control.input_errors import ErrorCollector, format_spelling_hint, make_input_error
from nmpy.control.input_record import find_input_column, list_input_labels
from nmpy.control.options import ParsedOption, parse_option_terms, pop_file_name
from nmpy.control.records import ControlRecord
from nmpy.control.terms import RecordTerm, get_start_offset, split_terms

_OPERATORS = {"=": "EQ", "==": "EQ", "/=": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}
_CONDITION_HINT = "A condition looks like DV.EQ.0. Commas separate conditions, which are combined by OR."
_INDIVIDUAL_RECORD = frozenset({"IR", "INDREC", "INDIVIDUALRECORD"})
_DEFAULT_DECIMALS = 2
_MAX_DECIMALS = 12


def read_data_record(record: ControlRecord, columns: InputSpec, errors: ErrorCollector) -> DataSpec:
    """Parse $DATA, resolving labels against `columns`.

    Invalid options are added to `errors`. Raises InputError for a syntax error or a missing file name.
    """
    remaining = deque(split_terms(record))
    if len(remaining) > 2 and remaining[0].word == "FILE" and remaining[1].text == "=":
        remaining = deque(list(remaining)[2:])
    file = pop_file_name(record, remaining)
    spec = DataSpec(file.unquoted, reused=file.text == "*", position=file.position)
    for parsed_option in parse_option_terms(
        "DATA", remaining, option_tables.DATA, errors, lambda term: term.is_group
    ):
        with errors.collect_errors():
            spec = _apply_option(spec, parsed_option, columns)
    if spec.ignore and spec.accept:
        hint = "Negate the conditions of one list, and merge them into the other."
        errors.add_error("ACCEPT and IGNORE lists cannot be used together", spec.accept[0].position, hint)
    return spec


def _apply_option(spec: DataSpec, parsed_option: ParsedOption, columns: InputSpec) -> DataSpec:
    match parsed_option.name:
        case "":
            return replace(spec, format="".join(parsed_option.text.split()))
        case "IGNORE" if not parsed_option.term.is_group:
            return replace(spec, ignore_character=_parse_character(parsed_option))
        case "IGNORE":
            return replace(spec, ignore=spec.ignore + _parse_filters(parsed_option, columns))
        case "ACCEPT":
            return replace(spec, accept=spec.accept + _parse_filters(parsed_option, columns))
        case "NULL":
            return replace(spec, null=_parse_character(parsed_option))
        case "RECORDS":
            return _apply_records_option(spec, parsed_option.term, columns)
        case "TRANSLATE":
            return replace(
                spec,
                translations=spec.translations + tuple(map(_parse_translation, parsed_option.term.elements)),
            )
        case "REWIND" | "NOREWIND":
            return replace(spec, rewind=parsed_option.name == "REWIND")
        case "CHECKOUT":
            return replace(spec, checkout=True)
        case "BLANKOK":
            return replace(spec, blank_ok=True)
        case "LAST20":
            return replace(spec, last20=int(parsed_option.number))
        case "MISDAT":
            return replace(spec, missing_values=(*spec.missing_values, parsed_option.number))
    return replace(spec, replicates=int(parsed_option.number))


def _parse_character(parsed_option: ParsedOption) -> str:
    if len(parsed_option.text) != 1:
        hint = "Conditions go in parentheses: IGNORE=(DV.EQ.0)." if parsed_option.name == "IGNORE" else ""
        raise make_input_error(
            f"{parsed_option.name} needs one character, not {parsed_option.text}",
            parsed_option.term.position,
            hint,
        )
    return parsed_option.text


def _resolve_column(label: str, position: Position, columns: InputSpec) -> int:
    column = find_input_column(label.upper(), columns)
    if column is None:
        raise make_input_error(
            f"{label} is not in $INPUT", position, format_spelling_hint(label, list_input_labels(columns))
        )
    return column


def _apply_records_option(spec: DataSpec, term: RecordTerm, columns: InputSpec) -> DataSpec:
    if not term.text[0].isalpha():
        return replace(
            spec, record_count=numbers.parse_integer(term.text, term.position, "RECORDS", minimum=1)
        )
    label = "ID" if term.word in _INDIVIDUAL_RECORD else term.text
    return replace(spec, record_label=columns.items[_resolve_column(label, term.position, columns)].label)


def _parse_filters(parsed_option: ParsedOption, columns: InputSpec) -> tuple[RowFilter, ...]:
    term = parsed_option.term
    errors = ErrorCollector()
    filters = []
    for condition in term.body.parse_text("conditions", term.start, term.end, _CONDITION_HINT).find_data(
        "condition"
    ):
        with errors.collect_errors():
            tokens = [token for token in condition.children if isinstance(token, Token)]
            filters.append(_parse_filter(parsed_option, tokens, columns))
    errors.raise_errors()
    return tuple(filters)


def _parse_filter(parsed_option: ParsedOption, tokens: list[Token], columns: InputSpec) -> RowFilter:
    label, *operator_tokens, value = tokens
    position, value_position = (
        parsed_option.term.body.get_position(parsed_option.term.start + get_start_offset(token))
        for token in (label, value)
    )
    symbol = operator_tokens[0].upper() if operator_tokens else "="
    operator = _OPERATORS.get(symbol, symbol.strip("."))
    if value.type == "VALUE" and (embedded_operator := re.search(r"\.[A-Z]{2,3}\.", value, re.IGNORECASE)):
        raise make_input_error(
            f"{embedded_operator[0]} cannot be used in a condition", value_position, _CONDITION_HINT
        )
    text = value[1:-1] if value.type == "QUOTED" else str(value)
    if operator not in ("EQ", "NE"):
        numbers.parse_real(text, value_position, symbol)
    written = f"{parsed_option.name}=({label}{operator_tokens[0] if operator_tokens else '='}{value})"
    return RowFilter(_resolve_column(str(label), position, columns), operator, text, written, position)


def _parse_translation(term: RecordTerm) -> TimeTranslation:
    label, *parts = term.word.split("/")
    if label not in ("TIME", "II") or len(parts) not in (1, 2):
        raise make_input_error(
            f"{term.text} is not a translation", term.position, "Write TIME/24, II/24 or TIME/24/3."
        )
    divisor, *digits = (numbers.parse_real(part, term.position, "TRANSLATE") for part in parts)
    decimals = int(digits[0]) if digits else len(parts[0].partition(".")[2])
    if divisor <= 0 or not 0 <= decimals <= _MAX_DECIMALS:
        raise make_input_error(
            f"TRANSLATE needs a divisor above 0 and at most {_MAX_DECIMALS} decimals", term.position
        )
    return TimeTranslation(label, divisor, decimals or _DEFAULT_DECIMALS)
