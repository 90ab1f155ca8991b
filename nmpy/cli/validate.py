"""nmpy validate"""

import argparse
from pathlib import Path

from nmpy.cli.diagnostics_common import add_diagnostic_arguments, print_and_save_result, show_progress
from nmpy.workflow.diagnostics.validate.api import validate


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_diagnostic_arguments(parser, "run1.validate.html")
    parser.add_argument("data", type=Path, help="the other data, with the columns of $INPUT")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    options = {name: getattr(arguments, name) for name in ("endpoint", "dv_scale", "threads")}
    return print_and_save_result(
        validate(arguments.control, arguments.data, progress=show_progress, **options), arguments.output
    )
