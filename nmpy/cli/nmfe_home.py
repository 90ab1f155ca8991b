"""nmpy nmfe-home"""

import argparse
import shlex
import sys
from pathlib import Path

from nmpy.common.errors import Diagnostic, InputError

_MARKER = "Written by nmpy, which is independent of NONMEM and ICON. This is not NONMEM."


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "directory", type=Path, metavar="DIR", help="new, empty, or from an earlier nmfe-home"
    )


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    home = arguments.directory.resolve()
    files = {home / name: text for name, text in _build_file_contents().items()}
    if home.exists() and not (home.is_dir() and _can_overwrite(home)):
        raise InputError(Diagnostic(f"{home} is in use", hint="Name a new or empty directory."))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\r\n" if path.suffix == ".bat" else "\n")
        if text.startswith("#!"):
            path.chmod(0o755)
    print(_INSTRUCTIONS.format(home=home))
    return 0


def _can_overwrite(home: Path) -> bool:
    script = home / "run" / "nmfe75"
    return not any(home.iterdir()) or (script.is_file() and _MARKER.encode() in script.read_bytes())


def _build_file_contents() -> dict[str, str]:
    """Return the text by relative path. The last three files only let `bbi init` recognise the directory."""
    # -P keeps a run directory's own files from being imported as modules.
    shell = f"{shlex.quote(sys.executable)} -P -m nmpy"
    batch = f'"{sys.executable.replace("%", "%%")}" -P -m nmpy'
    # PsN interprets FREPORT as success, and FDATA alone as an error in the model.
    check = f"if {shell} check - 2>&1; then : >> FREPORT; else : >> FDATA; exit 2; fi"
    return {
        "run/nmfe75": f'#!/bin/sh\n# {_MARKER}\nexec {shell} nmfe "$@"\n',
        "run/nmfe75.bat": f"@echo off\nrem {_MARKER}\n{batch} nmfe %*\n",
        "tr/NMTRAN.exe": f"#!/bin/sh\n# {_MARKER}\n{check}\n",
        "source/README.txt": f"{_MARKER}\n",
        "util/README.txt": f"{_MARKER}\n",
        "license/nonmem.lic": f"{_MARKER} nmpy needs no licence file, and this is none.\n",
    }


_INSTRUCTIONS = """Wrote {home}. Point your tools at it:

Pharmpy, in pharmpy.conf:   [pharmpy.plugins.nonmem]
                            default_nonmem_path={home}
PsN, in psn.conf:           [nm_versions]
                            nmpy={home},7.5
bbr, in bbi.yaml:           nonmem:
                              nmpy: {{home: {home}, executable: nmfe75}}"""
