"""nmpy explore"""

import argparse

from nmpy.cli.diagnostics_common import add_diagnostic_arguments, print_and_save_result
from nmpy.workflow.diagnostics.explore.api import explore


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_diagnostic_arguments(parser, "run1.explore.html")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    result = explore(
        arguments.control, endpoint=arguments.endpoint, dv_scale=arguments.dv_scale, threads=arguments.threads
    )
    return print_and_save_result(result, arguments.output)
