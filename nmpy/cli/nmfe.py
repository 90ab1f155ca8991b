"""nmpy nmfe: what the scripts from `nmpy nmfe-home` call."""

import argparse
import re
from pathlib import Path

from nmpy.cli.options import MAX_THREADS
from nmpy.cli.run import run_on_console
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.files import read_text
from nmpy.output.file_recorder import OutputPolicy
from nmpy.output.manifest import is_psn_directory
from nmpy.pipeline.run import RunSettings

# These choose how NONMEM is built, licensed or shown, and change no result.
_IGNORED_OPTION = re.compile(
    r"|-(background|prsame|prdefault|tprdefault|prcompile|nobuild|xmloff|f2check|nmexec=.*|licfile=.*"
    r"|maxlim=.*|parafprint=.*|flushtime=.*|locfile=.*|runpdir=.*|(parafile|simparon)(=.*)?)|\[\w+\]=.*",
    re.IGNORECASE,
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("control", type=Path)
    parser.add_argument("listing", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="such as -parafile=FILE and [nodes]=N")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    if unknown := [option for option in arguments.options if not _IGNORED_OPTION.fullmatch(option)]:
        raise InputError(Diagnostic(f"nmpy does not support the nmfe option {unknown[0]}"))
    settings, policy = (
        RunSettings(parse_node_count(arguments.options)),
        OutputPolicy(always_writes_listing=True),
    )
    try:
        return run_on_console(arguments.control, arguments.listing, settings, policy)
    except InputError as error:
        if is_psn_directory(directory := Path.cwd()):
            (directory / "FDATA").touch()  # without it, PsN reports an installation error, not a model error
            (directory / "FMSG").write_text(f"{error}\n", encoding="utf-8", errors="replace")
        raise


def parse_node_count(options: list[str]) -> int:
    """Return the node count, used as the thread count. The command line overrides the parafile."""
    files = [Path(option.partition("=")[2]) for option in options if option.lower().startswith("-parafile=")]
    text = " ".join(options + [re.sub(";.*", "", read_text(file)) for file in files if file.is_file()])
    nodes = re.search(r"\bnodes\]?\s*=\s*(\d{1,6})\b", text, re.IGNORECASE)
    return min(max(int(nodes[1]), 1), MAX_THREADS) if nodes else 1
