"""Builds a validated data set from $INPUT, $DATA and a file."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.data_spec import DataSpec, InputSpec
from nmpy.control.files import read_text, resolve_path
from nmpy.data.cell_table import CellTable, Indices
from nmpy.data.columns import (
    Columns,
    add_implied_items,
    check_dv_is_present,
    get_column_or_zeros,
    read_columns,
    read_misdat,
)
from nmpy.data.data_errors import CellDescriber, DataErrorCollector
from nmpy.data.dataset import DataRequirements, Dataset
from nmpy.data.events import build_events, is_reset
from nmpy.data.exclusion import MDV_OFFSET
from nmpy.data.filters import apply_filters
from nmpy.data.formats import convert_to_delimited, parse_format
from nmpy.data.header import check_column_order, find_header
from nmpy.data.individuals import (
    GENERATED_ID,
    generate_ids,
    mark_run_starts,
    mark_subject_starts,
    repeat_subjects,
    select_id_label,
)
from nmpy.data.notices import find_notices
from nmpy.data.numbers import NumberReader
from nmpy.data.records import DataRecords
from nmpy.data.selection import select_problem_rows
from nmpy.data.times import translate_interval, translate_time

if TYPE_CHECKING:
    import pandas

_UNSUPPORTED_ITEMS = ("RAW_", "MRG_")


def read_dataset(
    input_spec: InputSpec,
    data_spec: DataSpec,
    requirements: DataRequirements,
    directory: Path,
    *,
    previous: Dataset | None = None,
    frame: "pandas.DataFrame | None" = None,
) -> Dataset:
    """Read a problem's data from a file relative to `directory`. Raises InputError for invalid data.

    `previous` is the previous problem's data set. `frame`, if given, replaces the file.
    """
    _require_items(input_spec, requirements)
    if data_spec.reused:
        return _load_previous_dataset(previous, input_spec, data_spec, requirements)
    path = resolve_path(directory, data_spec.file)
    first_row = _get_first_row(str(path), data_spec, previous)
    selection = select_problem_rows(_load_rows(path, input_spec, data_spec, frame), data_spec, first_row)
    filtered = apply_filters(selection.records, data_spec)
    records, dropped = filtered.records, selection.skipped | filtered.dropped
    if not len(records):
        raise _make_no_records_error(data_spec, first_row, dropped, filtered.notices)

    header = None if data_spec.format else find_header(records, selection.preamble, data_spec)
    if header:
        check_column_order(header, records.items, requirements)
    columns = read_columns(records, data_spec, requirements)
    if requirements.requires_dv:
        check_dv_is_present(records, columns)
    _translate_times(records, columns, data_spec, requirements)
    notices = filtered.notices + find_notices(records, header, columns, data_spec, requirements)
    if data_spec.replicates != 1 or "REPL_" in columns:
        columns, source_rows = repeat_subjects(columns, requirements, data_spec)
        records = replace(records, rows=records.rows[source_rows])
    dataset = _assemble_dataset(
        str(path), columns, records.rows + 1, records.describe_item, input_spec, requirements
    )
    misdat = read_misdat(records, data_spec)
    return replace(
        dataset, notices=tuple(notices), dropped=dropped, misdat=misdat, next_row=selection.next_row
    )


def _require_items(input_spec: InputSpec, requirements: DataRequirements) -> None:
    required = ["DV"]
    if requirements.compartments:
        required += ["TIME"] if requirements.single_subject else ["ID", "TIME"]
    if absent := [label for label in required if label not in input_spec.kept_labels]:
        hint = "Give one column that label, or a synonym such as CONC=DV."
        raise InputError(Diagnostic(f"$INPUT has no {' or '.join(absent)} item", input_spec.position, hint))


def _get_first_row(file: str, spec: DataSpec, previous: Dataset | None) -> int:
    return previous.next_row or 0 if previous and previous.file == file and not spec.rewind else 0


def _load_rows(
    path: Path, input_spec: InputSpec, spec: DataSpec, frame: "pandas.DataFrame | None"
) -> DataRecords:
    """Return every row of the file or of `frame`."""
    decimals: tuple[int, ...] = ()
    if frame is not None:
        table = CellTable("data frame", _format_frame(frame))
    elif not path.is_file():
        hint = "A data file's name is relative to the directory of the control stream."
        raise InputError(Diagnostic(f"there is no data file {path}", spec.position, hint))
    elif spec.format:
        fields, text = parse_format(spec, len(input_spec.items)), read_text(path)
        table = CellTable(str(path), text, convert_to_delimited(text, fields, spec.ignore_character or "#"))
        decimals = tuple(field.decimals for field in fields)
    else:
        table = CellTable(str(path), read_text(path))
    return DataRecords(
        table, input_spec.items, np.arange(len(table)), NumberReader(table, spec.null), decimals
    )


def _format_frame(frame: "pandas.DataFrame") -> str:
    """Return `frame` as CSV text. Integers lose their ".0", so that text filters match them."""
    header = ",".join("_".join(str(name).split()) for name in frame.columns)
    text = frame.to_csv(
        index=False, header=False, na_rep="<NA>", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
    return f"#{header}\n" + re.sub(r"\.0(?=[,\n])", "", text)


def _make_no_records_error(
    spec: DataSpec, first_row: int, dropped: dict[str, int], notices: list[Diagnostic]
) -> InputError:
    causes = [f"{name} drops {count}" for name, count in dropped.items() if count]
    hint = f"Of its rows, {', '.join(causes)}." if causes else ""
    if first_row and not causes:
        hint = "The previous problem read to the end of the file. Write REWIND to start again."
    return InputError(Diagnostic(f"{spec.file} leaves no data records", spec.position, hint), *notices)


def _translate_times(
    records: DataRecords, columns: Columns, spec: DataSpec, requirements: DataRequirements
) -> None:
    if "TIME" in columns:
        origins = mark_subject_starts(columns, requirements)
        if requirements.compartments:
            origins |= is_reset(columns)
        columns["TIME"] = translate_time(records, columns["TIME"], origins, spec)
    if "II" in columns:
        columns["II"] = translate_interval(records, columns["II"], spec)


def _load_previous_dataset(
    previous: Dataset | None, input_spec: InputSpec, spec: DataSpec, requirements: DataRequirements
) -> Dataset:
    """Return the previous problem's values under this problem's labels."""
    if previous is None:
        raise InputError(Diagnostic("the first problem has no previous data set to reuse", spec.position))
    labels = [item.label for item in input_spec.items if not item.dropped]
    if len(labels) > len(previous.labels):
        message = f"$INPUT keeps {len(labels)} items, but the previous data set has {len(previous.labels)}"
        raise InputError(Diagnostic(message, input_spec.position))
    columns = {label: previous.values[:, index].copy() for index, label in enumerate(labels)}
    add_implied_items(columns, input_spec.items, requirements)
    if "MDV" in columns:
        columns["MDV"] += MDV_OFFSET * np.isin(previous.lines, previous.excluded_lines)

    def describe_item(record: int, label: str) -> tuple[Position, str]:
        value = get_column_or_zeros(columns, label)[record]
        return Position(previous.file, int(previous.lines[record])), f"{label} is {value:g}"

    dataset = _assemble_dataset(
        previous.file, columns, previous.lines, describe_item, input_spec, requirements
    )
    renamed = zip(labels, previous.labels, strict=False)
    misdat = {
        label: previous.misdat[previous_label]
        for label, previous_label in renamed
        if previous_label in previous.misdat
    }
    return replace(dataset, misdat=misdat, next_row=previous.next_row)


def _assemble_dataset(
    file: str,
    columns: Columns,
    lines: Indices,
    describe_item: CellDescriber,
    input_spec: InputSpec,
    requirements: DataRequirements,
) -> Dataset:
    errors = DataErrorCollector(describe_item)
    mdv = get_column_or_zeros(columns, "MDV")
    errors.add_error(~np.isin(mdv, (0, 1, 100, 101)), "MDV", ", but must be one of 0, 1, 100, 101")
    errors.add_error(
        ~np.isin(get_column_or_zeros(columns, "RPT_"), range(6)), "RPT_", ", but must be from 0 to 5"
    )
    for label in (*_UNSUPPORTED_ITEMS, *(["CONT"] if requirements.compartments else [])):
        if label in columns:
            errors.add_error(columns[label] != 0, label, f": the {label} item is not supported")
    errors.raise_errors()

    excluded = (mdv >= MDV_OFFSET) & requirements.ignores_mdv_100
    rules = requirements.compartments
    events = (
        build_events(columns, mark_subject_starts(columns, requirements), excluded, rules, errors)
        if rules
        else None
    )
    mdv %= MDV_OFFSET
    identifier = select_id_label(input_spec, requirements)
    if identifier == GENERATED_ID:
        columns[GENERATED_ID] = generate_ids(columns)
    starts = np.flatnonzero(mark_run_starts(columns[identifier])) if identifier else np.arange(len(lines))
    return Dataset(
        file=file,
        labels=tuple(columns),
        synonyms={
            item.synonym: item.label for item in input_spec.items if item.synonym and not item.second_label
        },
        values=np.column_stack(list(columns.values())),
        lines=lines,
        starts=np.r_[starts, len(lines)],
        observed=(mdv == 0) & ~excluded,
        events=events,
        excluded_lines=lines[excluded],
    )
