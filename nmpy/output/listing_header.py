"""Text searches in the control stream at the start of a listing, which nmpy need not be able to parse."""

import re
from pathlib import Path

from nmpy.control.files import read_text, resolve_path

LISTING_SUFFIXES = (".lst", ".res", ".out")

_LISTING_MARKER = re.compile(r"(?m)^ ?NM-TRAN MESSAGES|^1NONLINEAR MIXED")
_VALUE = r"""(?:\s*=\s*|[ \t]+)("[^"]+"|'[^']+'|[^\s,]+)"""
_OUTPUT_RECORD = re.compile(r"^[ \t]*\$(?:TAB|EST)[^$]*", re.IGNORECASE | re.MULTILINE)
_MSF_STEM_SUFFIXES = ("", "_ETAS", "_RMAT", "_SMAT")


def is_listing(path: Path) -> bool:
    """Return whether `path` contains the NM-TRAN heading or the program banner of a listing."""
    return bool(_LISTING_MARKER.search(read_text(path)))


def remove_output_records(control_text: str) -> str:
    """Return `control_text` without comments, $TABLE and $ESTIMATION."""
    return _OUTPUT_RECORD.sub("", re.sub(";.*", "", control_text))


def extract_control_stream(listing: Path) -> str:
    """Return the control stream that follows the date in `listing`, or "" if there is none."""
    text = _LISTING_MARKER.split(read_text(listing), maxsplit=1)[0]
    return text[start.start() :] if (start := re.search(r"(?m)^[ \t]*\$", text)) else ""


def find_output_names(control_text: str, option: str) -> list[str]:
    """Return the values in $TABLE and $ESTIMATION of the options that match the regex `option`."""
    records = _OUTPUT_RECORD.findall(re.sub(";.*", "", control_text))
    pattern = re.compile(rf"\b(?:{option}){_VALUE}", re.IGNORECASE)
    return [name.strip("'\"") for record in records for name in pattern.findall(record)]


def find_output_files(listing: Path, directory: Path) -> list[Path]:
    """Return the paths, under `directory`, of the FILE and MSFO outputs that `listing` names."""
    text = extract_control_stream(listing)
    specifications = [resolve_path(directory, name) for name in find_output_names(text, "MSFO?")]
    return [resolve_path(directory, name) for name in find_output_names(text, "FILE")] + [
        path.parent / f"{path.stem}{stem_suffix}{path.suffix}"
        for path in specifications
        for stem_suffix in _MSF_STEM_SUFFIXES
    ]
