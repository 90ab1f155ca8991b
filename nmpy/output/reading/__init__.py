"""Parsers for the output files of nmpy and NONMEM 7. They raise InputError for an invalid file."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.output.reading import side_files
from nmpy.output.reading.run import read_run, translate_parse_errors
from nmpy.output.reading.sections import read_sections
from nmpy.output.reading.tables import LazyTables
from nmpy.output.side_files import ExtRow
from nmpy.results.estimation import IndividualEstimates
from nmpy.results.parameters import Estimates

__all__ = [
    "read_estimates",
    "read_etas",
    "read_final_individuals",
    "read_run",
    "read_starting_estimates",
    "read_tables",
]


def read_estimates(ext_path: Path) -> Estimates:
    """Return the final estimates of the last table. An absent OMEGA or SIGMA is a single zero."""
    sections = read_sections(ext_path)
    if sections and "ITERATION" in (ext := sections[-1].frame):
        shape = side_files.infer_ext_shape(ext)
        with translate_parse_errors(ext_path):
            rows = side_files.extract_ext_rows(ext, shape)
        if ExtRow.FINAL in rows:
            return shape.unpack_values(rows[ExtRow.FINAL][:-1])
    raise InputError(
        Diagnostic("this is not a .ext file with labels and final estimates", Position(str(ext_path)))
    )


def read_final_individuals(ext_path: Path) -> tuple[IndividualEstimates, ...]:
    """Return the individual estimates that belong to the last table of `ext_path`; empty if there are none.

    They come from the .phm file with the same stem, by subpopulation, or else from the .phi file.
    """
    final = read_sections(ext_path)[-1]
    for path in filter(Path.is_file, map(ext_path.with_suffix, (".phm", ".phi"))):
        with suppress(InputError), translate_parse_errors(path):  # the evaluation does not require them
            for section in reversed(read_sections(path)):
                if (section.number, section.problem_key) != (final.number, final.problem_key):
                    continue
                if path.suffix == ".phi":
                    return (side_files.parse_individuals(section.frame),)
                return tuple(entry.individuals for entry in side_files.parse_subpopulations(section.frame))
    return ()


def read_starting_estimates(ext_path: Path) -> Estimates | None:
    """Return iteration 0 of the first table, or None if that is not its first row."""
    ext = read_sections(ext_path)[0].frame
    shape = side_files.infer_ext_shape(ext)
    with translate_parse_errors(ext_path):
        rows = side_files.extract_ext_rows(ext, shape)
    return shape.unpack_values(rows[0][:-1]) if next(iter(rows), None) == 0 else None


def read_etas(phi_path: Path, table_number: int = 1) -> IndividualEstimates:
    """Read one table. For PHIs, `etas` holds the PHIs and `mu_values` is zero; otherwise it is None."""
    for section in read_sections(phi_path):
        if section.number == table_number:
            with translate_parse_errors(phi_path):
                return side_files.parse_individuals(section.frame)
    raise InputError(Diagnostic(f"this file has no table {table_number}", Position(str(phi_path))))


def read_tables(control_text: str, control: Path) -> Mapping[str, pd.DataFrame]:
    """Return the existing table files by name, each read on first access: `RunResult.tables`."""
    return LazyTables(control_text, control)
