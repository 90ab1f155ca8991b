"""Workflow output files. Writes are atomic, and an existing file that nmpy did not write is backed up."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from nmpy.common.errors import Diagnostic
from nmpy.output.directory import OutputDirectory

NoticeCallback = Callable[[Diagnostic], None]

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def save_file(path: Path, content: bytes, notify: NoticeCallback) -> None:
    """Write `content` to `path`. `notify` is called if an existing file is moved to a backup directory."""
    # Each file has its own manifest, so that saving one file deletes no other.
    # A name such as run1 or run1.2 may be the stem of a model, whose manifest must not be shared.
    stem = str(path) if path.suffix in (".html", ".csv", ".ctl", ".mod") else f"{path}.saved"
    with OutputDirectory(Path(f"{stem}.ctl"), Path(f"{stem}.lst"), notify) as output_directory:
        output_directory.write_file(path, [content])
        output_directory.publish_files()


def save_csv(path: Path, frame: pd.DataFrame, notify: NoticeCallback) -> None:
    """Write `frame` as CSV, with its index if named. Text that resembles a formula is prefixed with '."""
    table = frame.reset_index(drop=not any(frame.index.names))
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_escape_formula)
    save_file(path, table.rename(columns=_escape_formula).to_csv(index=False).encode(), notify)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell
