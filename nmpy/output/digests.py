"""Digests of a run's model and data. The listing stores them, so that a later edit is detected by content."""

import hashlib
import re
from pathlib import Path

from nmpy.control.input_errors import ErrorCollector
from nmpy.control.records import ControlRecord
from nmpy.control.stream import split_problems
from nmpy.data.dataset import Dataset
from nmpy.output.manifest import compute_file_digest

MODEL_KEY = "MODEL"

_REPORTING_RECORDS = frozenset({"PROBLEM", "TABLE", "SCATTERPLOT", "COVARIANCE"})
# PsN and bbr rewrite these paths in the copy that they run: the data file's directory, and output files.
_IGNORED_PATHS = {
    "DATA": re.compile(r"""^\s*(?:["'][^"']*|[^\s"']*)[/\\]|["']"""),
    "ESTIMATION": re.compile(r"""\bMSFO?\s*=\s*(?:"[^"]*"|'[^']*'|[^\s,]+)"""),
}
_DIGEST_LINE = re.compile(r"(?m)^ SHA-256 OF ([A-Z\d ]+): ([\da-f]{64})$")


def normalize_model(control: Path, text: str) -> list[tuple[str, str]]:
    """Return the name and text of each record that determines the fit, without comments or whitespace."""
    return [
        (record.name, _normalize_record(record))
        for problem in split_problems(control, text, ErrorCollector())
        for record in problem.records
        if record.name not in _REPORTING_RECORDS
    ]


def _normalize_record(record: ControlRecord) -> str:
    text = " ".join(line.text for line in record.lines).upper()
    if pattern := _IGNORED_PATHS.get(record.name):
        text = pattern.sub("", text)
    return "".join(text.split())


def compute_model_digest(control: Path, text: str) -> str:
    """Return the SHA-256 of the normalized model, with its included files, which the listing omits."""
    return hashlib.sha256(ascii(normalize_model(control, text)).encode()).hexdigest()


def compute_data_digests(problem_number: int, path: Path, data: Dataset) -> dict[str, str]:
    """Return the digests of the data values and of the file. The data are unchanged if either matches.

    The first is independent of line endings and ignored rows; the second, of nmpy's version.
    """
    digests = {
        f"DATA VALUES {problem_number}": hashlib.sha256(data.values.tobytes()).hexdigest(),
        f"DATA FILE {problem_number}": compute_file_digest(path),
    }
    return {key: digest for key, digest in digests.items() if digest}


def format_digests(digests: dict[str, str]) -> str:
    """Return one listing line for each digest."""
    return "".join(f" SHA-256 OF {key}: {digest}\n" for key, digest in digests.items())


def parse_digests(listing_text: str) -> dict[str, str]:
    """Return the digests that `format_digests` wrote into `listing_text`, by key."""
    return dict(_DIGEST_LINE.findall(listing_text))
