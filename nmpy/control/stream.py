"""Splits a control stream into problems and records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from nmpy.common.errors import Position
from nmpy.control import numbers, option_tables
from nmpy.control.files import read_text, resolve_path
from nmpy.control.input_errors import (
    ErrorCollector,
    find_closest_match,
    format_spelling_hint,
    make_input_error,
)
from nmpy.control.options import SupportLevel, find_option, make_unsupported_error
from nmpy.control.records import ControlRecord, RecordLine

MAX_BYTES = 2_000_000
MAX_LINES = 100_000
MAX_RECORDS = 20_000
_TITLE_LENGTH = 72

_RECORD_NAME = re.compile(r"\s*+\$([A-Za-z]*)")
_BEFORE_COMMENT = re.compile(r"""(?:[^;'"]+|'[^']*'|"[^"]*"|['"])*+""")
_INCLUDE = re.compile(
    r"""\s*\$?INCLUDE\s+(?P<file>"[^"]+"|'[^']+'|[^\s;=]+)(?:\s+(?P<copies>[^\s;]+))?\s*(?:;.*)?""",
    re.IGNORECASE,
)
_CONTROL_CHARACTERS = dict.fromkeys([*range(32), 0xFEFF], " ")
_ABBREVIATED_CODE = frozenset({"PK", "DES", "ERROR", "PRED", "MIX", "INFN", "AES", "AESINITIAL", "TOL"})


@dataclass(frozen=True)
class ProblemRecords:
    """The records of one $PROBLEM, in source order."""

    title: str
    position: Position
    records: tuple[ControlRecord, ...]

    def find_records(self, *names: str) -> list[ControlRecord]:
        """Return the records with any of the full `names`, in source order."""
        return [record for record in self.records if record.name in names]

    def join_records(self, name: str) -> ControlRecord | None:
        """Return all records called `name` as one, since each continues the previous; None if absent."""
        parts = self.find_records(name)
        return (
            replace(parts[0], lines=tuple(line for part in parts for line in part.lines)) if parts else None
        )


def read_stream(path: Path) -> str:
    """Return the text of a control stream. Raises InputError if it is unreadable or exceeds `MAX_BYTES`."""
    try:
        size = path.stat().st_size
    except (OSError, ValueError):
        size = 0  # `read_text` reports the cause
    _check_size(size, 0, Position(str(path)))
    return read_text(path)


def split_problems(path: Path, text: str, errors: ErrorCollector) -> list[ProblemRecords]:
    """Expand INCLUDE lines and split `text` into problems. A leading $SIZES belongs to the first problem.

    Recoverable errors are added to `errors`. Raises InputError if there is no $PROBLEM, an INCLUDE fails or a
    size limit is exceeded.
    """
    records = list(_split_records(_expand_includes(path, text, errors), errors))
    starts = [index for index, record in enumerate(records) if record.name == "PROBLEM"]
    if not starts:
        errors.add_error(
            "there is no $PROBLEM record", Position(str(path)), "A control stream begins with one."
        )
        errors.raise_errors()
    for record in records[: starts[0]]:
        if record.name != "SIZES":
            errors.add_error(f"${record.name} precedes $PROBLEM", record.position)
    bounds = pairwise([0, *starts[1:], len(records)])
    return [
        ProblemRecords(_extract_title(records[start]), records[start].position, tuple(records[first:end]))
        for start, (first, end) in zip(starts, bounds, strict=True)
    ]


def _extract_title(record: ControlRecord) -> str:
    """Return the remainder of the record's first line, including semicolons."""
    text = _RECORD_NAME.sub("", record.position.text.translate(_CONTROL_CHARACTERS), count=1)
    return text.strip()[:_TITLE_LENGTH].rstrip()


def _check_size(size: int, line_count: int, position: Position) -> None:
    if size > MAX_BYTES or line_count > MAX_LINES:
        limit = f"{MAX_BYTES:,} bytes and {MAX_LINES:,} lines"
        raise make_input_error(f"a control stream is at most {limit}, included files counted", position)


def _enumerate_lines(path: Path, text: str) -> list[Position]:
    return [Position(str(path), number, 0, line) for number, line in enumerate(text.split("\n"), start=1)]


def _expand_includes(path: Path, text: str, errors: ErrorCollector) -> list[Position]:
    _check_size(len(text), text.count("\n"), Position(str(path)))
    size = len(text)
    lines: list[Position] = []
    for line in _enumerate_lines(path, text):
        include = _match_include(line)
        if not include:
            lines.append(line)
            continue
        with errors.collect_errors():
            count_position = replace(line, column=include.start("copies") + 1)
            repeat_count = numbers.parse_integer(include["copies"] or "1", count_position, "INCLUDE")
            included = _read_included_lines(path.parent, include, line)
            size += repeat_count * sum(len(part.text) for part in included)
            _check_size(size, len(lines) + repeat_count * len(included), line)
            lines += included * repeat_count
    errors.raise_errors()  # whatever a missing file defines would be reported as missing too
    return lines


def _match_include(line: Position) -> re.Match[str] | None:
    include = _INCLUDE.fullmatch(line.text)
    # That file only declares NONMEM's own variables: the code parser handles the line.
    return None if include and "nonmem_reserved_general" in include["file"].lower() else include


def _read_included_lines(directory: Path, include: re.Match[str], line: Position) -> list[Position]:
    path = resolve_path(directory, include["file"].strip("'\""))
    lines = _enumerate_lines(path, read_stream(path).removesuffix("\n"))
    if nested := next(filter(_match_include, lines), None):
        raise make_input_error(
            "an included file cannot include another", nested, f"It is included at {line}."
        )
    return lines


def _split_records(lines: list[Position], errors: ErrorCollector) -> Iterator[ControlRecord]:
    starts = [index for index, line in enumerate(lines) if _is_record_start(line)]
    if len(starts) > MAX_RECORDS:
        raise make_input_error(
            f"a control stream has at most {MAX_RECORDS:,} records", lines[starts[MAX_RECORDS]]
        )
    for line in lines[: starts[0]] if starts else ():
        if first_character := re.search(r"\S", _parse_line(line, "").text):
            position = replace(line, column=first_character.end())
            errors.add_error("this text belongs to no record", position, "A comment begins with a semicolon.")
            break
    for start, end in pairwise([*starts, len(lines)]):
        first = lines[start]
        position = replace(first, column=first.text.index("$") + 1)
        if name := _resolve_record_name(position, errors):
            yield ControlRecord(name, tuple(_parse_line(line, name) for line in lines[start:end]), position)


def _is_record_start(line: Position) -> bool:
    return bool(_RECORD_NAME.match(line.text.translate(_CONTROL_CHARACTERS))) and not _INCLUDE.match(
        line.text
    )


def _resolve_record_name(position: Position, errors: ErrorCollector) -> str | None:
    """Return the full name. A misspelt name maps to the closest match, so the record is still checked."""
    word = next(_RECORD_NAME.finditer(position.text, position.column - 1))[1].upper()
    record = find_option(word, option_tables.RECORDS)
    if record is None:
        names = [known.name for known in option_tables.RECORDS if known.support is SupportLevel.SUPPORTED]
        hint = format_spelling_hint(f"${word}", (f"${name}" for name in names))
        errors.add_error(f"${word} is not a record", position, hint)
        return find_closest_match(word, names)
    if (
        record.support is SupportLevel.REFUSED and record.name not in _ABBREVIATED_CODE
    ):  # the code parser reports those
        errors.add_exception(make_unsupported_error(f"${record.name}", position, record.note))
        return None
    return record.name


def _parse_line(position: Position, record_name: str) -> RecordLine:
    text = position.text.translate(_CONTROL_CHARACTERS)
    if name := _RECORD_NAME.match(text):
        text = text[name.end() :].rjust(len(text))
    if record_name in _ABBREVIATED_CODE and text.lstrip().startswith('"'):
        return RecordLine(text, position)
    code = next(_BEFORE_COMMENT.finditer(text))[0]
    return RecordLine(code, position, text[len(code) + 1 :])
