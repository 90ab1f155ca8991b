"""nmpy examples"""

import argparse
import shutil
from importlib.resources import files
from pathlib import Path

from nmpy.common.errors import Diagnostic, InputError

_SOURCE_SUFFIXES = {".ctl", ".csv", ".md", ".py"}  # in a checkout, the directories also contain run output


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "directory", type=Path, metavar="DIR", help="where to put them; no file is overwritten"
    )


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    source_directory = Path(str(files("nmpy.examples")))
    copies = {
        source: arguments.directory / source.relative_to(source_directory)
        for source in sorted(source_directory.rglob("*"))
        if source.suffix in _SOURCE_SUFFIXES and source.name != "__init__.py"
    }
    if existing := [target for target in copies.values() if target.exists()]:
        raise InputError(
            Diagnostic(f"{existing[0]} exists, so nothing was copied", hint="Name a new directory.")
        )
    for source, target in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    print(f"Copied {len(copies)} files. Try: nmpy run {arguments.directory / 'phenobarbital' / 'run3.ctl'}")
    return 0
