"""The `nmpy` command. Each subcommand is a module with `configure_parser` and `execute_command`."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from nmpy import __version__
from nmpy.common.errors import InputError, RunError

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130


class CommandSpec(NamedTuple):
    """The help text and the failure exit code of a subcommand."""

    summary: str
    failure_exit_code: int = EXIT_FAILURE  # when valid input fails at run time


# A command's module has its name, with _ for -, and is imported only when the command is chosen.
COMMANDS = {
    "run": CommandSpec("fit a control stream and write NONMEM's output files"),
    "diff": CommandSpec("compare two runs, each by nmpy or NONMEM", failure_exit_code=EXIT_BAD_INPUT),
    "verify": CommandSpec(
        "repeat NONMEM's runs with nmpy and compare them", failure_exit_code=EXIT_BAD_INPUT
    ),
    "check": CommandSpec("find the errors in a control stream and its data, without fitting"),
    "update": CommandSpec("write a run's final estimates into a new control stream"),
    "explore": CommandSpec("summarise and draw a model's data, and suggest initial estimates"),
    "report": CommandSpec("write the diagnostic report of a finished run"),
    "vpc": CommandSpec("make a visual predictive check of a finished run"),
    "validate": CommandSpec("test a fitted model, unchanged, on other data"),
    "compare": CommandSpec("test finished runs against each other, and set their estimates side by side"),
    "bootstrap": CommandSpec("find the parameters' intervals by refitting samples of the subjects"),
    "scm": CommandSpec("search stepwise for covariates, and write the chosen model"),
    "examples": CommandSpec("copy the example models and their data into a directory"),
    "nmfe-home": CommandSpec("lay out a directory that Pharmpy, PsN and bbr accept as a NONMEM installation"),
    "nmfe": CommandSpec("run a control stream with the arguments of NONMEM's nmfe script"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    command_line = list(sys.argv[1:] if argv is None else argv)
    # Matrices are small, so BLAS threads only cost time. The libraries read these when they load.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may contain any character
    try:
        return _dispatch_command(command_line)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except KeyboardInterrupt:
        return _report_error("Interrupted.", EXIT_INTERRUPTED)


def _build_parser(command_name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nmpy",
        description="Fits population drug models from NONMEM control streams, independently of NONMEM.",
    )
    parser.add_argument("--version", action="version", version=f"nmpy {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.summary, description=command.summary)
        if name == command_name:
            module = _import_command(name)
            module.configure_parser(subparser)
            subparser.set_defaults(execute_command=module.execute_command)
    return parser


def _import_command(command: str) -> ModuleType:
    """Import a subcommand with garbage collection disabled: imports create only long-lived objects."""
    atexit.register(gc.freeze)  # the collection at exit then skips later imports too
    gc.disable()
    try:
        return importlib.import_module(f"{__name__}.{command.replace('-', '_')}")
    finally:
        gc.freeze()
        gc.enable()


def _dispatch_command(command_line: list[str]) -> int:
    command_name = command_line[0] if command_line else ""
    failure_exit_code = COMMANDS[command_name].failure_exit_code if command_name in COMMANDS else EXIT_FAILURE
    try:
        arguments = _build_parser(command_name).parse_args(command_line)
        return int(arguments.execute_command(arguments))
    except InputError as error:
        return _report_error(str(error), EXIT_BAD_INPUT)
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        return failure_exit_code
    except (RunError, OSError) as error:
        return _report_error(str(error), failure_exit_code)
    except MemoryError:
        return _report_error("nmpy ran out of memory.", failure_exit_code)
    except Exception as error:
        if os.environ.get("NMPY_TRACEBACK"):
            raise
        hint = "Set NMPY_TRACEBACK=1 to see where, and please report it."
        return _report_error(
            f"This is a bug in nmpy: {type(error).__name__}: {error}\n    {hint}", failure_exit_code
        )


def _report_error(message: str, exit_code: int) -> int:
    print(message, file=sys.stderr)
    return exit_code
