"""nmpy compare"""

import argparse
from dataclasses import replace
from pathlib import Path

from nmpy.cli.selection_common import add_html_option, print_and_save_tables
from nmpy.workflow.selection.compare import AGAINST_CHOICES, compare


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("controls", type=Path, nargs="+", help="the control streams of finished runs")
    parser.add_argument(
        "--against",
        choices=AGAINST_CHOICES,
        default=AGAINST_CHOICES[0],
        help="what each run is tested against (%(default)s)",
    )
    add_html_option(parser)


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    result = compare(*arguments.controls, against=arguments.against)
    fits = result.tables["fits"]
    notes = [f"{run} against {row['against']}: {row['note']}" for run, row in fits.iterrows() if row["note"]]
    displayed_tables = {
        "Fits": fits.drop(columns=["note", "delta_aic", "delta_bic"]),
        "Estimates": result.tables["estimates"],
    }
    print_and_save_tables(
        replace(result, notices=[*result.notices, *notes]), displayed_tables, arguments.html
    )
    return 0
