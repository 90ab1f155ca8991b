"""nmpy vpc"""

import argparse

from nmpy.cli.diagnostics_common import add_diagnostic_arguments, print_and_save_result, show_progress
from nmpy.workflow.diagnostics.vpc.api import vpc

_CLI_ONLY_ARGUMENTS = ("command", "execute_command", "output")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_diagnostic_arguments(parser, "run1.vpc.html")
    options = parser.add_argument_group("the check", argument_default=argparse.SUPPRESS)
    add = options.add_argument
    add("--samples", type=int, metavar="N", help="data sets to simulate (default: 500)")
    add("--seed", type=int, help="default: 1")
    add("--x", metavar="ITEM", help="a data item, TAD or PRED (default: TIME)")
    binning = options.add_mutually_exclusive_group()
    binning.add_argument("--bins", type=int, metavar="N", help="bins in each stratum (default: automatic)")
    binning.add_argument(
        "--edges", dest="bins", type=parse_numbers, metavar="A,B", help="the edges between bins"
    )
    add("--stratify", type=lambda text: text.split(","), metavar="ITEM,ITEM", help="besides the endpoint")
    add("--corrected", action="store_true", help="correct for the population prediction")
    add("--lloq", type=_parse_lloq, metavar="LIMIT", help="the limit of quantification, or its data item")
    add("--percentiles", type=parse_numbers, metavar="A,B", help="default: 5,50,95")
    add("--level", type=float, metavar="PERCENT", help="of the simulated intervals (default: 95)")
    add("--log", action="store_true", help="draw DV on a logarithmic axis")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    options = {name: value for name, value in vars(arguments).items() if name not in _CLI_ONLY_ARGUMENTS}
    return print_and_save_result(vpc(progress=show_progress, **options), arguments.output)


def parse_numbers(text: str) -> list[float]:
    """Parse numbers separated by commas."""
    return [float(word) for word in text.split(",")]


def _parse_lloq(text: str) -> float | str:
    return text if text[:1].isalpha() else float(text)
