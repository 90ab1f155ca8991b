"""Text and JSON output of a RunComparison."""

import math
from collections.abc import Iterator
from dataclasses import asdict

from nmpy.workflow.diff.checks import CheckCategory, DiffCheck
from nmpy.workflow.diff.comparison import RunComparison


def format_comparison(comparison: RunComparison, max_count: int | None = None) -> Iterator[str]:
    """Yield lines: the verdict, at most `max_count` differences, and each agreeing category's largest."""
    differences = comparison.differences
    if comparison.root_cause:
        yield f"The runs differ in {len(differences)} of {len(comparison.checks)} comparisons."
        yield f"It starts with {comparison.root_cause.text}."
    else:
        yield f"The runs agree in all {len(comparison.checks)} comparisons."
    yield from (f"  {_format_check(check)}" for check in differences[:max_count])
    if max_count is not None and len(differences) > max_count:
        yield f"  and {len(differences) - max_count} more"
    agreeing_topics = [
        topic for topic in CheckCategory if topic not in {check.topic for check in differences}
    ]
    largest_checks = {check.topic: check for check in reversed(comparison.checks)}
    if agreeing_checks := [largest_checks[topic] for topic in agreeing_topics if topic in largest_checks]:
        yield "In agreement, with the largest difference of each kind:"
        yield from (
            f"  {_format_check(check)}" if check.size else f"  {check.topic}: the same"
            for check in agreeing_checks
        )
    yield from (f"Not compared: {reason}" for reason in comparison.not_compared)


def _format_check(check: DiffCheck) -> str:
    if check.topic is CheckCategory.FILES:
        return check.name
    values = " and ".join(
        value if isinstance(value, str) else f"{value:.8g}" for value in (check.first, check.second)
    )
    text = f"{check.name}{f', {check.worst}' if check.worst else ''}: {values}"
    if check.tolerance and math.isfinite(check.size):
        text += f", off by {check.size:.3g} {check.unit}".rstrip() + f" (tolerance {check.tolerance:g})"
    if check.count > 1 and check.differing:
        text += f"; {len(check.differing)} of {check.count} differ"
    return text


def serialise_comparison(comparison: RunComparison) -> dict[str, object]:
    """Return `comparison` as a JSON-serialisable dictionary."""
    return {
        "agrees": comparison.is_within_tolerance,
        "origin": comparison.root_cause and asdict(comparison.root_cause),
        "checks": [_serialise_check(check) for check in comparison.checks],
        "not_compared": comparison.not_compared,
    }


def _serialise_check(check: DiffCheck) -> dict[str, object]:
    """Convert NaN and infinity, which JSON lacks, to null."""
    entries = vars(check) | {"differs": check.exceeds_tolerance, "differing": len(check.differing)}
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in entries.items()
    }
