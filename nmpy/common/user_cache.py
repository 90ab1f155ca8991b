"""The per-user cache directory. Its files are executed, so no other user may have write access."""

import os
from pathlib import Path

from platformdirs import user_cache_dir

from nmpy.common.errors import Diagnostic, RunError


def create_cache_directory(name: str) -> Path:
    """Create and return cache subdirectory `name`. Raise RunError if other users can write to it."""
    directory = Path(os.environ.get("NMPY_CACHE") or user_cache_dir("nmpy")).absolute() / name
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        hint = "Remove it, or set NMPY_CACHE to a directory that you own."
        message = (
            f"cache directory {directory} has owner {status.st_uid} and mode {status.st_mode & 0o777:o}; "
            f"expected owner {os.getuid()} and no group or other write permission"
        )
        raise RunError(Diagnostic(message, hint=hint))
    return directory
