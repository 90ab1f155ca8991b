"""Reads a run from its listing and the side files in the same directory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.files import read_text, resolve_path
from nmpy.output.digests import parse_digests
from nmpy.output.estimation_report import compute_log_two_pi_constant, shift_objective
from nmpy.output.listing_header import extract_control_stream
from nmpy.output.reading import side_files
from nmpy.output.reading.labels import parse_parameter_labels
from nmpy.output.reading.listing_step import build_shrinkage, parse_estimation_result, parse_number_after
from nmpy.output.reading.sections import TableSection, read_sections
from nmpy.output.reading.tables import LazyTables, find_file_options
from nmpy.output.side_files import ExtRow
from nmpy.results.estimation import EstimationResult
from nmpy.results.run import ProblemResult, RunResult
from nmpy.results.subproblem import SubproblemResult

LISTING_DIGITS, EXT_DIGITS = 3, 6

_BANNER = re.compile(
    r"(?m)^1NONLINEAR MIXED EFFECTS MODEL PROGRAM \(NONMEM\) VERSION (\S+).*\n(?:.* by (nmpy [^,]+),)?"
)
_MATRIX_FIELDS = {"coi": "inverse", "rmt": "r_matrix", "smt": "s_matrix"}
_OBJECTIVE_ROUNDING = 0.001


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    """Convert a LookupError or ValueError, as from a missing column, to an InputError for `path`."""
    try:
        yield
    except (LookupError, ValueError) as error:
        cause = f"this file is corrupt, incomplete or from another run ({type(error).__name__}: {error})"
        raise InputError(Diagnostic(cause, Position(str(path)))) from None


class _SideFileIndex:
    """The tables of a run's side files, by suffix and table number."""

    def __init__(self, listing: Path, control_text: str) -> None:
        self.inconsistencies: list[str] = []
        self.digits = EXT_DIGITS
        paths = [
            (suffix, listing.with_suffix(f".{suffix}"))
            for suffix in ("ext", "phi", "phm", "shk", "cov", *_MATRIX_FIELDS)
        ]
        paths += [
            ("ext", resolve_path(listing.parent, name)) for name in find_file_options("EST", control_text)
        ]
        self._sections: dict[tuple[str, int], list[tuple[Path, TableSection]]] = {}
        for suffix, path in paths:
            if path.is_file():
                for section in read_sections(path, named_rows=suffix in ("cov", *_MATRIX_FIELDS)):
                    self._sections.setdefault((suffix, section.number), []).append((path, section))

    def merge_results(
        self, result: EstimationResult, number: int, problem_key: tuple[int, int]
    ) -> EstimationResult:
        """Return `result`, parsed from the listing, with the values in table `number` of each file."""
        if match := self._find_table("ext", number, problem_key):
            result = self._merge_ext_table(result, *match)
        else:
            self.digits = LISTING_DIGITS
        for suffix in ("phi", "phm", "shk", "cov", *_MATRIX_FIELDS):
            if match := self._find_table(suffix, number, problem_key):
                with translate_parse_errors(match[0]):
                    result = _merge_table(result, suffix, match[1])
        return result

    def _find_table(
        self, suffix: str, number: int, problem_key: tuple[int, int]
    ) -> tuple[Path, pd.DataFrame] | None:
        """Return the matching table. One without labels (NOLABEL=1) is skipped: its ORDER is unknown."""
        for path, section in self._sections.get((suffix, number), []):
            if section.problem_key in (None, problem_key) and "1" not in section.frame and len(section.frame):
                return path, section.frame
        return None

    def _merge_ext_table(
        self, listing_result: EstimationResult, path: Path, ext: pd.DataFrame
    ) -> EstimationResult:
        if not (ext.iloc[:, 0] == ExtRow.FINAL).any():
            self.digits = LISTING_DIGITS
            return listing_result
        with translate_parse_errors(path):
            result = side_files.merge_ext_table(listing_result, ext)
        if abs(result.objective - listing_result.objective) > _OBJECTIVE_ROUNDING:
            cause = f"its OFV is {result.objective:.3f} but the listing's is {listing_result.objective:.3f}"
            self.inconsistencies.append(f"{path}: {cause}; they may be from different runs")
        return result


def _merge_table(result: EstimationResult, suffix: str, frame: pd.DataFrame) -> EstimationResult:
    shape, covariance = result.estimates, result.covariance
    if suffix == "phi":
        return replace(result, individuals=side_files.parse_individuals(frame, len(shape.omega)))
    if suffix == "phm":
        return replace(result, subpopulations=side_files.parse_subpopulations(frame))
    if suffix == "shk":
        return replace(
            result,
            shrinkage=tuple(
                build_shrinkage(entry, shape) for entry in side_files.parse_shrinkage_statistics(frame)
            ),
        )
    if not covariance:
        return result
    matrix = side_files.extract_matrix(frame, shape.names)
    if suffix != "cov":
        return replace(result, covariance=replace(covariance, **{_MATRIX_FIELDS[suffix]: matrix}))  # type: ignore[arg-type]
    if covariance.matrix is None:
        return result
    return replace(
        result, covariance=replace(covariance, matrix=side_files.merge_covariances(covariance.matrix, matrix))
    )


def read_run(listing_path: Path) -> RunResult:
    """Read the listing and its side files. Raises InputError if a file is invalid."""
    text = read_text(listing_path)
    if not (banner := _BANNER.search(text)):
        cause = "this is not the listing of a run by nmpy or NONMEM 7, or its control stream was rejected"
        raise InputError(Diagnostic(cause, Position(str(listing_path))))
    # Some launchers put sections of their own, in boxes of asterisks, after the control stream.
    control_text = extract_control_stream(listing_path).partition("\n" + "*" * 80)[0]
    side_file_index = _SideFileIndex(listing_path, control_text)
    parts = re.split(r"(?m)^ PROBLEM NO\.: +(\d+) *\n", text[banner.end() :])
    with translate_parse_errors(listing_path):
        problems = tuple(
            _parse_problem(int(number), part, side_file_index)
            for number, part in zip(parts[1::2], parts[2::2], strict=True)
        )
    labels = parse_parameter_labels(listing_path, control_text)
    return RunResult(
        name=listing_path.stem,
        problems=tuple(replace(entry, labels=labels.get(entry.number, {})) for entry in problems),
        tables=LazyTables(control_text, listing_path),
        control_text=control_text,
        listing=listing_path,
        program=banner[2] or f"NONMEM {banner[1]}",
        inconsistencies=tuple(side_file_index.inconsistencies),
        estimate_digits=side_file_index.digits,
        digests=parse_digests(text),
    )


def _parse_problem(number: int, text: str, side_file_index: _SideFileIndex) -> ProblemResult:
    summary, *parts = re.split(r"(?m)^ PROBLEM NO\.: +\d+ +SUBPROBLEM NO\.: +(\d+)", text)
    sections = list(zip(map(int, parts[::2]), parts[1::2], strict=True)) or [(0, summary)]
    return ProblemResult(
        number=number,
        title=text.partition("\n")[0].strip(),
        subproblems=tuple(
            _parse_subproblem((number, subproblem), section, side_file_index)
            for subproblem, section in sections
        ),
        record_count=int(parse_number_after("NO. OF DATA RECS IN DATA SET:", summary)),
        observation_count=int(parse_number_after("TOT. NO. OF OBS RECS:", summary)),
        subject_count=int(parse_number_after("TOT. NO. OF INDIVIDUALS:", summary)),
    )


def _parse_subproblem(
    problem_key: tuple[int, int], text: str, side_file_index: _SideFileIndex
) -> SubproblemResult:
    if "#OBJV" in text and "#METH" not in text:  # NONMEM 7.3 without $ESTIMATION
        text = text.replace(" #OBJT:", " #METH: First Order\n #OBJT:", 1)
    preamble, *parts = re.split(r"(?m)^(?: #TBLN: +(\d+) *\n)? #METH:", text)
    results = []
    for index, (number, part) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1):
        if listing_result := parse_estimation_result(part):
            result = side_file_index.merge_results(listing_result, int(number or index), problem_key)
            has_constant = re.search(r"WITH CONSTANT:.*\n REPORTED OBJECTIVE FUNCTION CONTAINS", part)
            results.append(
                shift_objective(result, -compute_log_two_pi_constant(result)) if has_constant else result
            )
    seeds = re.findall(
        r"SEED1: +(-?\d+) +SEED2: +(-?\d+)", preamble.partition("SIMULATION STEP PERFORMED")[2]
    )
    return SubproblemResult(
        problem_key[1],
        tuple(results),
        seeds=tuple((int(first_seed), int(second_seed)) for first_seed, second_seed in seeds),
    )
