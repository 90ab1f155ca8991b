"""`.nmpy/run1.json`: the digest and origin of each file that the runs with the stem run1 wrote."""

import hashlib
import json
import re
from dataclasses import astuple, dataclass, field
from enum import StrEnum, auto
from pathlib import Path

METADATA_DIRECTORY = ".nmpy"
_ENTRY_KEYS = ("digest", "lasting", "control", "is_latest")  # the stored keys of ManifestEntry's fields


class RunOutcome(StrEnum):
    """How a run ended, which determines whether it may replace the previous run's files."""

    COMPLETE = auto()
    EVALUATION = auto()  # complete, but the caller disabled the search
    PARTIAL = auto()  # failed or interrupted after its first result
    FAILED = auto()  # before its first result


@dataclass(frozen=True)
class ManifestEntry:
    """The SHA-256 digest and the origin of one output file."""

    digest: str | None
    is_persistent: bool  # retained by later runs: a listing, model specification file or FORWARD table
    control: str | None = None  # the file name of the control stream; version 1 does not store it
    is_latest: bool = True  # written by the latest run

    def serialize_fields(self) -> dict[str, object]:
        """Return the fields under the keys of the file format."""
        return dict(zip(_ENTRY_KEYS, astuple(self), strict=True))


@dataclass(frozen=True)
class Manifest:
    """The output files of the runs that share a directory and a stem."""

    files: dict[str, ManifestEntry] = field(default_factory=dict)  # by path, relative to the control stream
    listing: str | None = None  # the key in `files` of the latest run's listing
    outcome: RunOutcome = RunOutcome.COMPLETE

    def format_json(self) -> str:
        """Return the manifest in version 2 of the file format."""
        files = {name: entry.serialize_fields() for name, entry in self.files.items()}
        content = {"version": 2, "files": files, "listing": self.listing, "outcome": self.outcome}
        return json.dumps(content, indent=1)


def read_manifest(path: Path) -> Manifest:
    """Read `path`. A missing or corrupt file gives an empty manifest, so that no output is deleted."""
    try:
        content = json.loads(path.read_bytes())
        if content.get("version") != 2:  # version 1 maps each path to [digest, is_persistent]
            return Manifest(
                {
                    name: ManifestEntry(digest, is_persistent)
                    for name, (digest, is_persistent) in content.items()
                }
            )
        files = {
            name: ManifestEntry(*(entry[key] for key in _ENTRY_KEYS))
            for name, entry in content["files"].items()
        }
        return Manifest(files, content["listing"], RunOutcome(content["outcome"]))
    except (OSError, ValueError, TypeError, AttributeError, KeyError):
        return Manifest()


def is_run_output(control: Path, key: str, digest: str | None) -> bool:
    """Return whether a manifest in the directory of `control` has `digest` for the file `key`."""
    entries = (
        read_manifest(path).files.get(key) for path in get_manifest_path(control).parent.glob("*.json")
    )
    return digest is not None and any(entry and entry.digest == digest for entry in entries)


def get_file_key(root: Path, path: Path) -> str:
    """Return `path` in POSIX form, relative to `root` if it is under `root`."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def get_manifest_path(control: Path) -> Path:
    """Return the manifest's path, outside a PsN working directory: PsN cannot remove hidden entries."""
    root = control.parent.resolve()
    directory = (
        root.parent / METADATA_DIRECTORY / root.name if is_psn_directory(root) else root / METADATA_DIRECTORY
    )
    return directory / f"{control.stem}.json"


def is_psn_directory(directory: Path) -> bool:
    """Return whether `directory` is a working directory in which PsN runs a copy of a model."""
    return bool(re.fullmatch(r"NM_run\d+", directory.name))


def compute_file_digest(path: Path) -> str | None:
    """Return the hexadecimal SHA-256 of `path`, or None if it is not a regular file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
