"""Verification of NONMEM runs: nmpy repeats each in memory and compares the results. No file is modified."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path, PureWindowsPath

from nmpy.common.errors import NmpyError
from nmpy.control.files import read_text
from nmpy.model import load_stream
from nmpy.model.problem import ControlStream
from nmpy.output.listing_header import LISTING_SUFFIXES
from nmpy.output.reading import read_run
from nmpy.output.reading.run import LISTING_DIGITS
from nmpy.pipeline.run import RunSettings, run_in_memory
from nmpy.results.run import RunResult
from nmpy.workflow.diff.checks import CheckCategory, DiffTolerances
from nmpy.workflow.diff.comparison import RunComparison, compare_runs

_SEARCH_CATEGORIES = (
    CheckCategory.STATUS,
    CheckCategory.ESTIMATES,
    CheckCategory.ERRORS,
    CheckCategory.SHRINKAGE,
)


class VerificationVerdict(StrEnum):
    """The overall outcome for one listing. The values appear in text and JSON output."""

    AGREES = "agrees"
    FIT_DIFFERS = "same model, fit differs"
    DIFFERS = "differs"
    NOT_VERIFIED = "not verified"


@dataclass(frozen=True)
class RerunOutcome:
    """One nmpy run compared with NONMEM's. If `comparison` is None, `reason` gives the cause."""

    comparison: RunComparison | None = None
    ofv_difference: float | None = None  # nmpy's minus NONMEM's
    reason: str = ""
    failed: bool = False  # rather than skipped


@dataclass(frozen=True)
class Verification:
    """The outcomes of both reruns of one listing."""

    listing: Path
    digest: str  # SHA-256 of the listing
    program: str
    evaluation: RerunOutcome  # at NONMEM's final estimates
    fit: RerunOutcome  # from the initial estimates

    @property
    def verdict(self) -> VerificationVerdict:
        evaluation, fit = self.evaluation.comparison, self.fit.comparison
        if evaluation and not evaluation.is_within_tolerance:
            return VerificationVerdict.DIFFERS
        if fit and not fit.is_within_tolerance:
            return VerificationVerdict.FIT_DIFFERS if evaluation else VerificationVerdict.DIFFERS
        return (
            VerificationVerdict.NOT_VERIFIED
            if self.evaluation.failed or not fit
            else VerificationVerdict.AGREES
        )


@dataclass(frozen=True)
class VerificationOptions:
    """The options of `verify_listing`."""

    tolerances: DiffTolerances
    threads: int | None = 1
    data_directory: Path | None = None  # relative to each listing


def find_listings(directory: Path) -> Iterator[Path]:
    """Yield NONMEM's listings under `directory`, including damaged .lst files but not PsN's copies."""
    for path in sorted(directory.rglob("*")):
        is_copy = any(part.startswith("NM_run") for part in path.relative_to(directory).parts[:-1])
        if path.suffix.lower() in LISTING_SUFFIXES and path.is_file() and not is_copy:
            content = path.read_bytes()
            is_listing = path.suffix.lower() == ".lst" or b"\n1NONLINEAR MIXED EFFECTS" in content
            if is_listing and not re.search(rb"\n This file was written by nmpy ", content):
                yield path


def verify_listing(listing: Path, options: VerificationOptions) -> Verification:
    """Evaluate and refit the model in `listing`. Errors of either run are returned, not raised."""
    digest, program = hashlib.sha256(listing.read_bytes()).hexdigest(), "unknown"
    try:
        reference = read_run(listing)
        program = reference.program
        stream = _load_listed_model(listing, reference, options.data_directory)
    except Exception as error:
        return Verification(
            listing, digest, program, _make_failed_outcome(error), _make_failed_outcome(error)
        )
    fit = _compare_rerun(
        reference, lambda: run_in_memory(stream, RunSettings(options.threads)), options.tolerances, ()
    )
    return Verification(listing, digest, program, _verify_evaluation(reference, stream, options), fit)


def _load_listed_model(listing: Path, run: RunResult, data_directory: Path | None) -> ControlStream:
    """Load the listing's control stream, padded with empty lines so that errors cite the listing's lines."""
    lines_before = read_text(listing).partition(run.control_text or "\n")[0].count("\n")
    stream = load_stream(listing, "\n" * lines_before + run.control_text)
    if data_directory is None:
        return stream
    problems = (
        replace(
            problem,
            data=replace(problem.data, file=str(data_directory / PureWindowsPath(problem.data.file).name)),
        )
        for problem in stream.problems
    )
    return replace(stream, problems=tuple(problems))


def _verify_evaluation(
    reference: RunResult, stream: ControlStream, options: VerificationOptions
) -> RerunOutcome:
    fitted = [
        subproblem
        for problem in reference.problems
        for subproblem in problem.subproblems
        if subproblem.estimations
    ]
    if len(fitted) != 1 or not reference.problems[0].estimations or stream.problems[0].simulation:
        return RerunOutcome(reason="the run is not one fit of observed data")
    if reference.estimate_digits == LISTING_DIGITS:
        return RerunOutcome(
            reason="there is no .ext file, and the listing's estimates have only three digits"
        )
    settings = RunSettings(
        options.threads,
        reference.final.estimates,
        evaluate_only=True,
        stored_individuals=reference.final.conditional_individuals,
    )
    return _compare_rerun(
        reference, lambda: run_in_memory(stream, settings), options.tolerances, _SEARCH_CATEGORIES
    )


def _compare_rerun(
    reference: RunResult,
    run: Callable[[], RunResult],
    tolerances: DiffTolerances,
    ignored: tuple[CheckCategory, ...],
) -> RerunOutcome:
    try:
        rerun = run()
        ofv_difference = rerun.ofv - reference.ofv if rerun.estimations and reference.estimations else None
        return RerunOutcome(compare_runs(reference, rerun, tolerances, ignored), ofv_difference)
    except Exception as error:
        return _make_failed_outcome(error)


def _make_failed_outcome(error: Exception) -> RerunOutcome:
    """Convert any exception to an outcome, so that one run cannot abort the verification of a directory."""
    return RerunOutcome(
        reason=str(error) if isinstance(error, NmpyError) else f"a bug in nmpy: {error!r}", failed=True
    )
