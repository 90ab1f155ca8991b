"""Reading users' files in any common encoding, and resolving Windows-style paths."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from nmpy.common.errors import Diagnostic, InputError, Position

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]


def read_text(path: Path) -> str:
    """Return the decoded file with line endings normalised to newlines. Raises InputError if unreadable."""
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(Diagnostic(f"cannot read this file: {cause}", Position(str(path)))) from None
    # With a 1-byte sample and no threshold, the first encoding that decodes the whole file is chosen.
    match = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    return str(match.best()).replace("\r\n", "\n").replace("\r", "\n")


def resolve_path(directory: Path, name: str) -> Path:
    """Resolve `name` against `directory`, accepting either separator and any letter case, as Windows does.

    The returned path may not exist.
    """
    relative_path = Path(name.replace("\\", "/"))
    path = directory / relative_path.anchor
    for part in relative_path.parts[1:] if relative_path.anchor else relative_path.parts:
        path /= _match_case(path, part)
    return path


def _match_case(directory: Path, name: str) -> str:
    try:
        if (directory / name).exists():
            return name
        matches = [entry.name for entry in directory.iterdir() if entry.name.casefold() == name.casefold()]
    except (OSError, ValueError):
        return name
    return matches[0] if len(matches) == 1 else name
