"""The arguments and table output that compare, bootstrap and scm share."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from nmpy.common.errors import Diagnostic
from nmpy.workflow.common.output_files import save_csv
from nmpy.workflow.common.result import WorkflowResult, format_cell

_CLI_ONLY_ARGUMENTS = ("command", "execute_command", "html")
_OFV_SCALE_COLUMNS = ("ofv", "aic", "bic", "gain", "delta_ofv", "delta_aic", "delta_bic")


def add_html_option(parser: argparse.ArgumentParser) -> None:
    """Add --html."""
    parser.add_argument("--html", action="store_true", help="also write a page with the tables and figures")


def add_refit_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the control stream, --html, and the exclusive options --workers and --scheduler."""
    parser.add_argument("control", type=Path, help="the control stream")
    add_html_option(parser)
    execution_group = parser.add_mutually_exclusive_group()
    execution_group.add_argument(
        "--workers", type=int, metavar="N", help="local processes (default: one for each core)"
    )
    execution_group.add_argument("--scheduler", metavar="ADDRESS", help="fit on this Dask cluster")


def extract_workflow_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the workflow function."""
    return {name: value for name, value in vars(arguments).items() if name not in _CLI_ONLY_ARGUMENTS}


def print_and_save_tables(
    result: WorkflowResult, displayed_tables: Mapping[str, pd.DataFrame], html: bool
) -> None:
    """Print `displayed_tables` by title. Save the tables of `result` as CSV, with a page if `html`."""
    print(result)
    for title, table in displayed_tables.items():
        print(f"\n{title}\n{_format_table(table)}" if len(table) else f"\n{title}: none", flush=True)
    if html:
        paths = result.save(notify=_print_notice)
    else:
        paths = [result.page_path.with_suffix(f".{name}.csv") for name in result.tables]
        for path, table in zip(paths, result.tables.values(), strict=True):
            save_csv(path, table, _print_notice)
    print(f"\nWrote {', '.join(map(str, paths))}")


def _format_table(table: pd.DataFrame) -> str:
    cells = table.map(format_cell)
    for name in table.columns.intersection(list(_OFV_SCALE_COLUMNS)):
        cells[name] = table[name].map("{:.3f}".format, na_action="ignore").fillna("")
    return cells.reset_index(drop=not table.index.name).to_string(index=False)


def _print_notice(notice: Diagnostic) -> None:
    print(f"Note: {notice}", file=sys.stderr)
