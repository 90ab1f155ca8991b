"""The format that table files and side files share: a title, a line of labels, then rows of numbers."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.files import read_text

_HEADING_LINE = re.compile(r"\n[ \t]*(?!NaN\b|Inf)([A-Za-z_\"][^\n]*)")
_LABEL = re.compile(r"[^\s,;\"&()]+(?:\([^)]*\))?")
_TITLE = re.compile(r"TABLE NO\.\s*(\d+)?(?:.*Problem=(\d+) Subproblem=(\d+))?")
_ROW_NAME = re.compile(r"\n[ \t]*\"?(?:THETA\d+|(?:OMEGA|SIGMA)\(\d+,\d+\))\"?(?=[\s,;&]+[-+.\d])")
_EXPONENT_WITHOUT_E = re.compile(r"([+-])(?<=\d[+-])(?=\d{3})")  # Fortran's 1.0-100
_SEPARATORS = str.maketrans(",;&", "   ")


@dataclass
class _RawSection:
    title: str
    labels: list[str] = field(default_factory=list)
    lines_per_row: int = 0
    body: str = ""


@dataclass(frozen=True)
class TableSection:
    """One table of a file, with its TABLE NO."""

    number: int
    problem_key: tuple[int, int] | None  # the problem and subproblem, where the title has them
    frame: pd.DataFrame  # without labels, the columns are numbered from 1


def read_sections(path: Path, *, named_rows: bool = False) -> list[TableSection]:
    """Return the tables in `path`. Raises InputError for a table that cannot be parsed.

    With `named_rows`, each row starts with a parameter name, which is read as 0.
    """
    text = "\n" + read_text(path)
    sections = []
    for index, raw_section in enumerate(
        _split_sections(_ROW_NAME.sub("\n0", text) if named_rows else text), 1
    ):
        title = _TITLE.match(raw_section.title)
        number, problem, subproblem = title.groups() if title else (None, None, None)
        problem_key = (int(problem), int(subproblem)) if problem and subproblem else None
        try:
            sections.append(TableSection(int(number or index), problem_key, _parse_frame(raw_section)))
        except ValueError as error:
            cause = f"table {number or index} is corrupt or truncated: {str(error).partition(';')[0]}"
            raise InputError(Diagnostic(cause, Position(str(path)))) from None
    return sections


def _split_sections(text: str) -> Iterator[_RawSection]:
    first_body, *rest = _HEADING_LINE.split(text)
    raw_section = _RawSection("", body=first_body.strip())
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        is_title = heading.startswith("TABLE NO")
        if is_title or raw_section.body:
            if raw_section.labels or raw_section.body:
                yield raw_section
            raw_section = _RawSection(heading if is_title else "")
        if not is_title:
            raw_section.labels += _LABEL.findall(heading)
            raw_section.lines_per_row += 1
        raw_section.body = body.strip()
    if raw_section.labels or raw_section.body:
        yield raw_section


def _parse_frame(raw_section: _RawSection) -> pd.DataFrame:
    if not raw_section.body:
        return pd.DataFrame(columns=raw_section.labels, dtype=float)
    text = re.sub(r"\*+", "NaN", _EXPONENT_WITHOUT_E.sub(r"E\1", raw_section.body.translate(_SEPARATORS)))
    if raw_section.lines_per_row > 1:
        lines, step = text.strip().splitlines(), raw_section.lines_per_row
        text = "\n".join(" ".join(lines[start : start + step]) for start in range(0, len(lines), step))
    values = np.loadtxt(io.StringIO(text), ndmin=2)
    return pd.DataFrame(values, columns=raw_section.labels or [str(n + 1) for n in range(values.shape[1])])
