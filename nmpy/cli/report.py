"""nmpy report"""

import argparse

from nmpy.cli.diagnostics_common import add_diagnostic_arguments, print_and_save_result
from nmpy.workflow.diagnostics.report.api import report


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_diagnostic_arguments(parser, "run1.html", scaled=False)
    parser.add_argument(
        "--subjects", type=int, default=12, metavar="N", help="individual fits to draw (default: 12)"
    )
    parser.add_argument("--seed", type=int, help="of NPDE (default: as in $TABLE)")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    options = {name: getattr(arguments, name) for name in ("subjects", "seed", "endpoint", "threads")}
    return print_and_save_result(report(arguments.control, **options), arguments.output)
