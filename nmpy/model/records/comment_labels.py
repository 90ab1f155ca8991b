"""The labels that users give parameters in comments, as in `(0,1) ; 2. CL (L/h)`."""

import re
from collections import Counter
from collections.abc import Sequence

from nmpy.control.records import RecordLine

_NUMBERING = re.compile(
    r"^(?:(?:THETA|TH|ETA|EPS) ?\(?)?[0-9]+\)?(?:\s*[-.:=]\s+|[.:]|\s+)(?=[^\s0-9])", re.IGNORECASE
)
_BRACKETED = re.compile(r"^\[(\w+)\]$")
_SCALE_MARK = re.compile(r"^\[[APF]\]", re.IGNORECASE)  # additive, proportional or off-diagonal


def extract_comment_labels(lines: Sequence[RecordLine], *, of_variances: bool = False) -> list[str]:
    """Return one label per parameter from `lines`, the line on which each ends; "" for a shared line."""
    parameter_counts = Counter(lines)
    return [
        _extract_label(line.comment, of_variances) if parameter_counts[line] == 1 else "" for line in lines
    ]


def _extract_label(comment: str, of_variance: bool) -> str:
    parts = (" ".join(part.split()) for part in comment.split(";"))
    if of_variance:
        parts = (_SCALE_MARK.sub("", part).lstrip() for part in parts)
    text = next((part for part in parts if any(map(str.isalpha, part))), "")
    return _BRACKETED.sub(r"\1", _NUMBERING.sub("", text.strip("- ")))
