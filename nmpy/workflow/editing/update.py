"""The `update` command: a new control stream whose initial estimates are a run's final estimates."""

import os
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.files import resolve_path
from nmpy.control.input_errors import ErrorCollector
from nmpy.control.stream import read_stream, split_problems
from nmpy.model import load_stream
from nmpy.model.problem import ControlStream, Problem
from nmpy.output.digests import normalize_model
from nmpy.output.manifest import compute_file_digest, get_manifest_path, read_manifest
from nmpy.output.reading import read_estimates, read_run, read_starting_estimates
from nmpy.results.initial_estimates import (
    get_initial_estimates,
    replace_initial_estimates,
    validate_estimates,
)
from nmpy.workflow.common.fitted_model import find_listing
from nmpy.workflow.common.staleness import check_model_unchanged, get_rerun_hint
from nmpy.workflow.editing.initial_estimates import rewrite_initial_estimates

_BASED_ON = re.compile(r"(?im)^;;[ \t]*(?:\d+\.[ \t]*)?Based on:.*")
_FILE_NAME = re.compile(
    r"""(?im)(?P<comment>;.*) | (?P<before> (?:\b(?:FILE|MSFO?) | \$(?:MSFI|DATA?|INFI\w*)) (?:\s*=\s*|\s+))
    (?P<name> "[^"]+" | '[^']+' | [^\s,;]+ )""",
    re.VERBOSE,
)
_CODE_RECORDS = frozenset({"ABBREVIATED", "PRED", "PK", "DES", "ERROR", "MIX"})
_ROUND_TRIP_TOLERANCE = 0.01  # relative; the reader inflates a block that is singular at six digits


def update_control_stream(old: Path, new: Path, ext: Path | None = None) -> None:
    """Create `new` from `old` with the estimates in `ext`, by default the .ext file that `old` writes.

    Raise InputError if `new` exists or the estimates belong to a different model.
    """
    stream = load_stream(old, read_stream(old))
    problem = _get_estimated_problem(stream)
    default_ext = resolve_path(old.parent, problem.estimations[-1].file or f"{old.stem}.ext")
    ext = ext or default_ext
    estimates = read_estimates(ext)
    if ext.resolve() == default_ext.resolve():
        _check_estimates_current(stream, problem, ext)
    else:
        _check_same_code(stream, ext)
    expected = replace_initial_estimates(problem, validate_estimates(problem, estimates, Position(str(ext))))
    records = split_problems(old, stream.text, ErrorCollector())[problem.number - 1]
    text = rewrite_initial_estimates(stream.text, str(old), records, expected)
    _check_round_trip(load_stream(old, text).problems[problem.number - 1], expected, old)
    text = set_based_on_comment(replace_file_names(text, map_file_names(stream, new)), old)
    _create_file(new, text, "\r\n" if b"\r\n" in old.read_bytes() else "\n")


def _create_file(path: Path, text: str, newline: str) -> None:
    try:
        file = path.open("x", encoding="utf-8", newline=newline)
    except FileExistsError:
        raise InputError(Diagnostic(f"{path} exists", hint="A model is never overwritten.")) from None
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()  # a truncated control stream may still be valid
        raise


def _find_latest_listing(control: Path, ext: Path) -> Path | None:
    """Return the listing in the manifest if nmpy wrote `ext`, or else the one with the stem of `control`."""
    manifest = read_manifest(get_manifest_path(control))
    entry, listing = manifest.files.get(ext.name), control.parent / (manifest.listing or "")
    if entry and entry.digest == compute_file_digest(ext) and listing.is_file():
        return listing
    return find_listing(control)


def _check_estimates_current(stream: ControlStream, problem: Problem, ext: Path) -> None:
    """Raise InputError if `ext` is from another version of the model."""
    hint = get_rerun_hint(stream.path)
    if listing := _find_latest_listing(stream.path, ext):
        run = read_run(listing)
        check_model_unchanged(stream, run)
        if not run.estimations:
            raise InputError(Diagnostic("this run has no final estimates", Position(str(listing)), hint))
        if run.inconsistencies:
            raise InputError(Diagnostic(run.inconsistencies[0], Position(str(listing)), hint))
    elif start := read_starting_estimates(ext):
        initial = get_initial_estimates(problem).theta
        actual = start.theta[: len(initial)]
        if len(actual) != len(initial) or not np.allclose(actual, initial, rtol=1e-4, atol=0):
            cause = f"the model was edited since the fit in {ext.name}, which started from other THETAs"
            raise InputError(Diagnostic(cause, Position(str(stream.path)), hint))


def _check_same_code(stream: ControlStream, ext: Path) -> None:
    """Raise InputError unless the run that wrote `ext` has the same model code."""
    if not (listing := _find_latest_listing(ext, ext)):
        return
    expected, actual = (
        [record for record in normalize_model(path, text) if record[0] in _CODE_RECORDS]
        for path, text in ((stream.path, stream.text), (listing, read_run(listing).control_text))
    )
    if expected != actual:
        cause = f"the estimates in {ext} are from another model: the code in {listing.name} differs"
        raise InputError(Diagnostic(cause, Position(str(stream.path)), get_rerun_hint(stream.path)))


def _get_estimated_problem(stream: ControlStream) -> Problem:
    fitted = [problem for problem in stream.problems if problem.estimations and not problem.msfi]
    if len(fitted) != 1:
        message = f"update needs one problem with $ESTIMATION and its own estimates; there are {len(fitted)}"
        raise InputError(Diagnostic(message, Position(str(stream.path))))
    return fitted[0]


def _check_round_trip(written: Problem, expected: Problem, old: Path) -> None:
    """Raise InputError unless the re-parsed problem `written` has the initial estimates of `expected`."""
    actual_values, expected_values = (
        get_initial_estimates(problem).flatten_values() for problem in (written, expected)
    )
    if mismatches := np.flatnonzero(
        ~np.isclose(actual_values, expected_values, rtol=_ROUND_TRIP_TOLERANCE, atol=1e-5)
    ).tolist():
        name = get_initial_estimates(expected).names[mismatches[0]]
        hint = "Its record must give it a value in this file, and the run must respect its FIX and bounds."
        raise InputError(
            Diagnostic(f"cannot set {name} to {expected_values[mismatches[0]]:g}", Position(str(old)), hint)
        )


def map_file_names(stream: ControlStream, new: Path) -> dict[str, str]:
    """Map old to new file names: outputs are renamed for `new`, and inputs are made relative to it."""
    names = {}
    for problem in stream.problems:
        inputs = [problem.data.file, *(spec.file for spec in (problem.msfi, problem.initial_etas) if spec)]
        for name in inputs if new.parent.resolve() != stream.path.parent.resolve() else ():
            if name and name != "*" and name not in names:
                names[name] = os.path.relpath(resolve_path(stream.path.parent, name), new.parent)
        outputs = [table.file for table in problem.tables]
        outputs += [name for step in problem.estimations for name in (step.msfo, step.file)]
        names |= {name: renumber_file_name(name, stream.path.stem, new.stem) for name in outputs if name}
    return names


def renumber_file_name(name: str, old: str, new: str) -> str:
    """Rename an output. For run1 to run2: run1.msf to run2.msf, sdtab1 to sdtab2, out.tab to run2_out.tab."""
    file = PureWindowsPath(name).name
    substitutions = [(re.escape(old), new)]
    if (
        (old_number := _get_run_number(old))
        and (new_number := _get_run_number(new))
        and int(old_number) != int(new_number)
    ):
        substitutions.append((f"0*{int(old_number)}", new_number))
    for pattern, replacement in substitutions:
        if match := re.search(rf"(?<!\d){pattern}(?!\d)", file):
            return name.removesuffix(file) + file[: match.start()] + replacement + file[match.end() :]
    return f"{name.removesuffix(file)}{new}_{file}"


def _get_run_number(stem: str) -> str:
    return match[0] if (match := re.search(r"\d+$", stem)) else ""


def replace_file_names(text: str, names: dict[str, str]) -> str:
    """Return `text` with its file names mapped through `names`. Comments are unchanged."""

    def replace_match(match: re.Match[str]) -> str:
        name = names.get((match["name"] or "").strip("'\""))
        if not name:
            return match[0]
        return match["before"] + (f'"{name}"' if re.search(r"[\s,;()=]", name) else name)

    return _FILE_NAME.sub(replace_match, text)


def set_based_on_comment(text: str, old: Path) -> str:
    """Set PsN's "Based on" comment to `old`. PsN refers to a parent named run7 as 7."""
    line = f";; 1. Based on: {re.sub(r'^run(?=[0-9]+$)', '', old.stem)}"
    text, count = _BASED_ON.subn(lambda _: line, text, count=1)
    return text if count else f"{line}\n{text}"
