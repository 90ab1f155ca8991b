"""A run's table files as DataFrames."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.files import resolve_path
from nmpy.output.directory import resolve_parent
from nmpy.output.listing_header import find_output_names
from nmpy.output.manifest import (
    compute_file_digest,
    get_file_key,
    get_manifest_path,
    is_run_output,
    read_manifest,
)
from nmpy.output.reading.sections import read_sections


def find_file_options(record: str, control_text: str) -> list[str]:
    """Return the FILE values of the records whose names start with `record`."""
    records = re.findall(rf"(?im)^[ \t]*\${record}[^$]*", re.sub(";.*", "", control_text))
    return find_output_names("\n".join(records), "FILE")


def read_table(path: Path) -> pd.DataFrame:
    """Return all sections of `path`, concatenated. A column that a section lacks is NaN there."""
    frames = [section.frame for section in read_sections(path)]
    try:
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    except pd.errors.InvalidIndexError:
        raise InputError(
            Diagnostic("its tables differ in their columns and repeat a label", Position(str(path)))
        ) from None


class LazyTables(Mapping[str, pd.DataFrame]):
    """The existing table files of a run by name, each read on first access."""

    def __init__(self, control_text: str, run_path: Path) -> None:
        """`run_path` is the control stream or the listing: its directory and stem identify the run."""
        self._run_path = resolve_parent(run_path)
        self._manifest = read_manifest(get_manifest_path(run_path))
        paths = {
            name: resolve_path(self._run_path.parent, name) for name in find_file_options("TAB", control_text)
        }
        self._paths = {name: path for name, path in paths.items() if path.is_file()}
        self._frames: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._frames:
            self._check_not_overwritten(self._paths[name])
            self._frames[name] = read_table(self._paths[name])
        return self._frames[name]

    def _check_not_overwritten(self, path: Path) -> None:
        """Raise InputError if another run wrote `path`. A table that the user edited is accepted."""
        key = get_file_key(self._run_path.parent, resolve_parent(path))
        if not (entry := self._manifest.files.get(key)) or entry.is_persistent:
            return
        digest = compute_file_digest(path)
        if digest != entry.digest and is_run_output(self._run_path, key, digest):
            raise InputError(Diagnostic("a later run has overwritten this table", Position(str(path))))

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"TableFiles({', '.join(self)})"
