"""nmpy bootstrap"""

import argparse

from nmpy.cli import EXIT_FAILURE
from nmpy.cli.diagnostics_common import show_progress
from nmpy.cli.selection_common import add_refit_arguments, extract_workflow_options, print_and_save_tables
from nmpy.workflow.uncertainty.bootstrap import bootstrap


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_refit_arguments(parser)
    add = parser.add_argument_group("the samples", argument_default=argparse.SUPPRESS).add_argument
    add("--samples", type=int, metavar="N", help="default: 1000")
    add("--seed", type=int, help="default: 1")
    add("--stratify", metavar="ITEM,ITEM", help="keep the number of subjects with each value of these items")
    add("--level", type=float, metavar="PERCENT", help="of the intervals (default: 95)")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    result = bootstrap(progress=show_progress, **extract_workflow_options(arguments))
    print_and_save_tables(result, {result.sections[0].text: result.tables["intervals"]}, arguments.html)
    return 0 if result.tables["samples"]["used"].any() else EXIT_FAILURE
