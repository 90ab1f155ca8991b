"""Reader of $TABLE."""

from collections.abc import Sequence
from dataclasses import replace

from nmpy.control import option_tables
from nmpy.control.input_errors import ErrorCollector, make_input_error
from nmpy.control.options import ParsedOption, find_last_option
from nmpy.control.records import ControlRecord
from nmpy.model.records.estimation import parse_ranmethod
from nmpy.model.records.output_items import OutputItemResolver
from nmpy.model.steps import OutputItem, ResidualOptions, TableRowSelection, TableSpec

_ROWS = {
    "FIRSTONLY": TableRowSelection.FIRST,
    "LASTONLY": TableRowSelection.LAST,
    "FIRSTLASTONLY": TableRowSelection.FIRST_AND_LAST,
}
_FIRST_TABLE_OPTIONS = ("ESAMPLE", "SEED", "RANMETHOD", "WRESCHOL")  # NONMEM ignores them in later records


def read_tables(
    records: Sequence[ControlRecord], items: OutputItemResolver, errors: ErrorCollector
) -> tuple[tuple[TableSpec, ...], ResidualOptions]:
    """Return the tables (none if any is OMITTED) and their shared options. Errors are added to `errors`."""
    tables: list[TableSpec] = []
    all_options: list[ParsedOption] = []
    for record in records:
        with errors.collect_errors():
            options = items.parse_record(record, option_tables.TABLE, errors)
            table = _build_table(record, options, items, tables[-1] if tables else TableSpec(()), errors)
            ignored = [option for option in options if tables and option.name in _FIRST_TABLE_OPTIONS]
            all_options += [option for option in options if option not in ignored]
            effective = {(option.name, option.text) for option in all_options}
            names = tuple(option.name for option in ignored if (option.name, option.text) not in effective)
            tables.append(replace(table, ignored_options=names))
    if find_last_option(all_options, "OMITTED"):
        return (), ResidualOptions()
    conditional = find_last_option(all_options, "CONDITIONAL", "UNCONDITIONAL") == "CONDITIONAL"
    return tuple(replace(table, conditional=conditional) for table in tables), _build_residual_options(
        all_options
    )


def _build_table(
    record: ControlRecord,
    options: list[ParsedOption],
    items: OutputItemResolver,
    previous: TableSpec,
    errors: ErrorCollector,
) -> TableSpec:
    option_texts = {option.name: option.text for option in options}
    lists = _split_item_lists(options, items, errors)
    appended = find_last_option(options, "APPEND", "NOAPPEND") != "NOAPPEND"
    columns = _append_default_items(lists[""], items.get_appended_items()) if appended else lists[""]
    if not appended and "" not in option_texts:
        raise make_input_error("this table has no columns", record.position)
    if missing := [item.label for item in lists["BY"] if item not in columns]:
        raise make_input_error(f"the table is sorted by {missing[0]}, which is not in it", record.position)
    header = find_last_option(options, "HEADER", "NOHEADER") != "NOHEADER"
    file = option_texts.get("FILE")
    return TableSpec(
        items=items.label_items(columns, options),
        appended=appended,
        sort_by=items.label_items(lists["BY"], options),
        exclude_by=items.label_items(lists["EXCLUDE_BY"], options),
        printed=find_last_option(options, "PRINT", "NOPRINT") != "NOPRINT",
        file=file,
        rows=_ROWS.get(find_last_option(options, *_ROWS) or "", TableRowSelection.ALL),
        title=header and "NOTITLE" not in option_texts,
        labels=header and "NOLABEL" not in option_texts,
        one_header="ONEHEADER" in option_texts or "ONEHEADERALL" in option_texts,
        one_header_per_file="ONEHEADERALL" in option_texts,
        forward=find_last_option(options, "FORWARD", "NOFORWARD") == "FORWARD"
        or bool(file and file == previous.file),
        format=option_texts.get("FORMAT", previous.format),
        label_format=_get_record_format("LFORMAT", options, previous.label_format),
        row_format=_get_record_format("RFORMAT", options, previous.row_format),
        id_format=option_texts.get("IDFORMAT", previous.id_format),
        position=record.position,
    )


def _split_item_lists(
    options: list[ParsedOption], items: OutputItemResolver, errors: ErrorCollector
) -> dict[str, list[OutputItem]]:
    """Return the items keyed by the preceding option: "", BY or EXCLUDE_BY."""
    lists: dict[str, list[OutputItem]] = {"": [], "BY": [], "EXCLUDE_BY": []}
    current = lists[""]
    for option in options:
        if option.name:
            current = lists.get(option.name, lists[""])
        else:
            current += items.resolve_operand(option.term, option_tables.TABLE, errors)
    return lists


def _append_default_items(listed: list[OutputItem], appended: list[OutputItem]) -> list[OutputItem]:
    """A listed PRED, RES or WRES moves to the end; a listed DV is shown twice, unless it comes last."""
    dv, *residuals = appended
    previous = listed[:-1] if listed[-1:] == [dv] else listed
    return [item for item in previous if item not in residuals] + appended


def _get_record_format(name: str, options: list[ParsedOption], inherited: str | None) -> str | None:
    text = "".join(option.text for option in options if option.name == name)
    return None if text.upper() == "NONE" else text or inherited


def _build_residual_options(options: list[ParsedOption]) -> ResidualOptions:
    first = {option.name: option for option in reversed(options)}
    default = ResidualOptions()
    return ResidualOptions(
        samples=int(first["ESAMPLE"].number) if "ESAMPLE" in first else default.samples,
        seed=int(first["SEED"].number) if "SEED" in first else default.seed,
        ranmethod=parse_ranmethod(first["RANMETHOD"]) if "RANMETHOD" in first else None,
        cholesky="WRESCHOL" in first,
        npd_type=int(first["NPDTYPE"].number) if "NPDTYPE" in first else default.npd_type,
    )
