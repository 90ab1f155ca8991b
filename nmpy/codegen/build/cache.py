"""The cache directory of compiled kernels.

An entry is a layout file and a library whose name contains a digest of both. Each is installed by an atomic
rename, the library first. So builds may run concurrently, and a corrupt or missing file is a cache miss.
"""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, NamedTuple

from nmpy.engine.core.layout import KernelLayout, VariableSlot

LIBRARY_SUFFIX = EXTENSION_SUFFIXES[-1]
MAX_FILE_COUNT = 3000  # each model has three: library, layout and lock


class KernelCacheEntry(NamedTuple):
    library: Path
    layout: KernelLayout


def compute_digest(*parts: bytes) -> str:
    """Return 32 hexadecimal digits of a SHA-256 digest of `parts`."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def find_entry(directory: Path, name: str) -> KernelCacheEntry | None:
    """Return entry `name` and update its modification time; None if it is missing or corrupt."""
    try:
        checksum, _, text = (directory / f"{name}.layout").read_bytes().partition(b"\n")
        if not checksum.isalnum():
            return None
        library = _get_library_path(directory, name, checksum.decode())
        is_intact = compute_digest(library.read_bytes(), text) == checksum.decode()
    except OSError:
        return None
    with suppress(OSError):  # a read-only cache is still usable
        for path in (library, directory / f"{name}.layout"):
            os.utime(path)
    return KernelCacheEntry(library, _decode_layout(text)) if is_intact else None


def store_entry(directory: Path, name: str, built: KernelCacheEntry) -> KernelCacheEntry:
    """Move `built` into `directory`. Its library must be in a private subdirectory of `directory`."""
    text = json.dumps(asdict(built.layout)).encode()
    checksum = compute_digest(built.library.read_bytes(), text)
    temporary_file = built.library.with_suffix(".layout")
    temporary_file.write_bytes(checksum.encode() + b"\n" + text)
    library = built.library.replace(_get_library_path(directory, name, checksum))
    temporary_file.replace(directory / temporary_file.name)
    return KernelCacheEntry(library, built.layout)


def prune_cache(directory: Path) -> None:
    """Keep the MAX_FILE_COUNT most recently used paths. This also removes directories of killed builds."""
    with suppress(FileNotFoundError):  # another process pruned it or finished a build
        for path in sorted(directory.iterdir(), key=lambda path: -path.stat().st_mtime)[MAX_FILE_COUNT:]:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                with suppress(PermissionError):  # Windows cannot delete a loaded library
                    path.unlink()


def _get_library_path(directory: Path, name: str, checksum: str) -> Path:
    return directory / f"{name}-{checksum}{LIBRARY_SUFFIX}"


def _decode_layout(text: bytes) -> KernelLayout:
    def convert_to_tuples(value: Any) -> Any:
        return tuple(map(convert_to_tuples, value)) if isinstance(value, list) else value

    fields = {name: convert_to_tuples(value) for name, value in json.loads(text).items()}
    fields["slots"] = {name: VariableSlot(*convert_to_tuples(slot)) for name, slot in fields["slots"].items()}
    fields["eps_derivative_indices"] = {
        int(eps): dual_index for eps, dual_index in fields["eps_derivative_indices"].items()
    }
    fields["carried_variables"] = tuple(VariableSlot(*slot) for slot in fields["carried_variables"])
    return KernelLayout(**fields)
