"""The input and output files that a problem references."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from nmpy.common.errors import InputError, Position
from nmpy.control.files import read_text, resolve_path
from nmpy.model.ir.nodes import Write, iter_statements
from nmpy.model.problem import Problem
from nmpy.output.listing_header import remove_output_records

_WORD = re.compile(r"""'[^'\n]+'|"[^"\n]+"|[^\s,;=()]+""")
_INCLUDE = re.compile(rf"(?im)^[ \t]*\$?INCLUDE[ \t]+({_WORD.pattern})")


class FileRole(Enum):
    """The purpose of a file. Each value is its description in error messages."""

    DATA = "the data file"
    LISTING = "the listing"
    SIDE_FILE = "a file of estimation results"
    SPECIFICATION = "a model specification file"
    TABLE = "a table"
    WRITE_OUTPUT = "the output of WRITE"


class FileReference(NamedTuple):
    """A path, its role, and the position in the control stream that names it."""

    path: Path
    role: FileRole
    position: Position | None = None


def iter_input_files(problem: Problem, directory: Path) -> Iterator[FileReference]:
    """Yield the $DATA, $MSFI and $ETAS files of `problem`, resolved against `directory`."""
    if not problem.data.reused:
        yield FileReference(resolve_path(directory, problem.data.file), FileRole.DATA, problem.data.position)
    if msfi := problem.msfi:
        yield FileReference(resolve_path(directory, msfi.file), FileRole.SPECIFICATION, msfi.position)
    if (etas := problem.initial_etas) and etas.file:
        yield FileReference(resolve_path(directory, etas.file), FileRole.SIDE_FILE, etas.position)


def find_included_files(control_text: str, directory: Path) -> list[Path]:
    """Return the paths of the INCLUDE records in `control_text`, resolved against `directory`."""
    return [resolve_path(directory, name.strip("'\"")) for name in _INCLUDE.findall(control_text)]


def find_possible_inputs(control_text: str, directory: Path) -> set[Path]:
    """Return each word outside $TABLE and $ESTIMATION as a path, for a stream that cannot be parsed."""
    texts = [control_text]
    for path in find_included_files(control_text, directory):
        with suppress(InputError):
            texts.append(read_text(path))
    words = {word.strip("'\"") for text in texts for word in _WORD.findall(remove_output_records(text))}
    return {resolve_path(directory, word) for word in words if word.isprintable()}


def list_side_file_suffixes(problem: Problem) -> list[str]:
    """Return the suffixes of the side files that `problem` is expected to write."""
    suffixes = [".xml", ".cpu"]
    if problem.estimations:
        suffixes += [".ext", ".phi", ".grd", ".shk"]
    if problem.covariance:
        suffixes += [".cov", ".cor", ".coi"]
    return suffixes


def iter_output_files(problem: Problem, directory: Path) -> Iterator[FileReference]:
    """Yield the MSFO, FILE and WRITE outputs of `problem`, resolved against `directory`."""
    for step in problem.estimations:
        for name, role in ((step.msfo, FileRole.SPECIFICATION), (step.file, FileRole.SIDE_FILE)):
            if name:
                yield FileReference(resolve_path(directory, name), role, step.position)
    for table in problem.tables:
        if table.file:
            yield FileReference(resolve_path(directory, table.file), FileRole.TABLE, table.position)
    code = problem.code
    for statement in iter_statements(code.all_statements):
        if isinstance(statement, Write) and statement.file:
            yield FileReference(
                resolve_path(directory, statement.file), FileRole.WRITE_OUTPUT, statement.position
            )
