"""nmpy diff"""

import argparse
import json
import math
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from nmpy.output.reading import read_run
from nmpy.workflow.diff.checks import DiffTolerances
from nmpy.workflow.diff.comparison import compare_runs
from nmpy.workflow.diff.formatting import format_comparison, serialise_comparison

MAX_DIFFERENCES_SHOWN = 15


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("first", type=Path, metavar="A.lst", help="a listing by nmpy or NONMEM 7")
    parser.add_argument("second", type=Path, metavar="B.lst", help="another")
    add_comparison_options(parser)


def add_comparison_options(parser: argparse.ArgumentParser) -> None:
    """Add the output and tolerance options that diff and verify share."""
    parser.add_argument("--json", action="store_true", help="print every comparison as JSON")
    parser.add_argument(
        "--all", action="store_true", help=f"list every difference, not the worst {MAX_DIFFERENCES_SHOWN}"
    )
    group = parser.add_argument_group("tolerances", "the largest differences that count as agreement")
    for field in fields(DiffTolerances):
        text = f"in {field.metadata['unit']} (default: %(default)s)"
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            type=parse_tolerance,
            default=field.default,
            metavar="X",
            help=text,
        )


def parse_tolerance(text: str) -> float:
    """Parse a finite, non-negative number, or raise ArgumentTypeError."""
    with suppress(ValueError):
        if 0 <= (value := float(text)) < math.inf:
            return value
    raise argparse.ArgumentTypeError(f"invalid tolerance value: {text!r}; expected a finite number >= 0")


def build_tolerances(arguments: argparse.Namespace) -> DiffTolerances:
    """Return the tolerances in `arguments`."""
    return DiffTolerances(**{field.name: getattr(arguments, field.name) for field in fields(DiffTolerances)})


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    first, second = read_run(arguments.first), read_run(arguments.second)
    comparison = compare_runs(first, second, build_tolerances(arguments))
    if arguments.json:
        print(json.dumps(serialise_comparison(comparison), indent=1))
    else:
        print(f"{first.listing} ({first.program}) and {second.listing} ({second.program})")
        print(*format_comparison(comparison, None if arguments.all else MAX_DIFFERENCES_SHOWN), sep="\n")
    return 0 if comparison.is_within_tolerance else 1
