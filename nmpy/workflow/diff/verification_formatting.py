"""Output of verifications as a summary table, a full text record and JSON."""

import math
import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from importlib.metadata import version
from textwrap import indent

from nmpy import __version__
from nmpy.workflow.diff.checks import DiffTolerances
from nmpy.workflow.diff.formatting import format_comparison, serialise_comparison
from nmpy.workflow.diff.verification import RerunOutcome, Verification


def format_summary(verifications: Sequence[Verification]) -> Iterator[str]:
    """Yield the lines of a table with one row per listing, and the count of each verdict."""
    rows = [("Listing", "Program", "OFV gap at its estimates", "OFV gap after the fit", "Verdict")]
    rows += [
        (
            str(verification.listing),
            verification.program,
            _format_ofv_difference(verification.evaluation),
            _format_ofv_difference(verification.fit),
            verification.verdict,
        )
        for verification in verifications
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    counts = Counter(verification.verdict for verification in verifications)
    yield ""
    yield (
        "; ".join(f"{verdict}: {count}" for verdict, count in counts.items())
        + ". A gap is nmpy's OFV minus the listing's."
    )


def _format_ofv_difference(outcome: RerunOutcome) -> str:
    return "-" if outcome.ofv_difference is None else f"{outcome.ofv_difference:+.4f}"


def format_details(verification: Verification, max_count: int | None = None) -> Iterator[str]:
    """Yield the lines for one listing, with at most `max_count` differences per rerun."""
    yield f"{verification.listing}: {verification.verdict}. Pairs give its value, then nmpy's."
    for title, outcome in (
        ("At its final estimates", verification.evaluation),
        ("From the initial estimates", verification.fit),
    ):
        lines = (
            format_comparison(outcome.comparison, max_count)
            if outcome.comparison
            else [f"Not run: {outcome.reason}"]
        )
        yield from ("", f"{title}:", *(indent(line, "  ") for line in lines))


def format_verification_record(
    verifications: Sequence[Verification], tolerances: DiffTolerances, timestamp: datetime
) -> Iterator[str]:
    """Yield the lines of the full record: software versions, tolerances, summary and details."""
    yield from ("Verification of nmpy against NONMEM's results", "")
    yield f"Date: {timestamp.isoformat(timespec='seconds')}"
    yield f"nmpy {__version__}, Python {platform.python_version()}, " + ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "Cython")
    )
    yield f"Platform: {platform.platform()}"
    yield from ("", "Tolerances (for sampling methods):")
    for field in fields(tolerances):
        tolerance, widened = (
            getattr(tolerances, field.name),
            getattr(tolerances.widen_for_sampling(), field.name),
        )
        yield f"  {tolerance:g} ({widened:g}) {field.metadata['unit']}"
    yield from ("", *format_summary(verifications))
    for verification in verifications:
        yield from (
            "",
            "-" * 80,
            f"SHA-256 of the listing: {verification.digest}",
            *format_details(verification),
        )


def serialise_verification(verification: Verification) -> dict[str, object]:
    """Return `verification` as a JSON-serialisable dictionary."""
    return {
        "listing": str(verification.listing),
        "sha256": verification.digest,
        "program": verification.program,
        "verdict": verification.verdict,
        "evaluation": _serialise_outcome(verification.evaluation),
        "fit": _serialise_outcome(verification.fit),
    }


def _serialise_outcome(outcome: RerunOutcome) -> dict[str, object]:
    if not outcome.comparison:
        return {"not_run": outcome.reason}
    ofv_difference = (
        outcome.ofv_difference
        if outcome.ofv_difference is not None and math.isfinite(outcome.ofv_difference)
        else None
    )
    return {"ofv_gap": ofv_difference} | serialise_comparison(outcome.comparison)
