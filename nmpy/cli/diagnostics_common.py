"""The arguments, progress display and output that explore, report, vpc and validate share."""

import argparse
import sys
from pathlib import Path

from nmpy.cli.options import add_threads_option
from nmpy.workflow.common.result import WorkflowResult
from nmpy.workflow.diagnostics.endpoints import INVERSE_TRANSFORMS


def add_diagnostic_arguments(
    parser: argparse.ArgumentParser, default_output: str, *, scaled: bool = True
) -> None:
    """Add the shared arguments, with --dv-scale if `scaled` is set."""
    parser.add_argument("control", type=Path, help="the control stream")
    parser.add_argument(
        "--output",
        type=_parse_html_path,
        metavar="FILE.html",
        help=f"default: {default_output}, for run1.ctl",
    )
    parser.add_argument(
        "--endpoint",
        metavar="ITEM",
        help="the item that identifies endpoints, or none "
        "(default: DVID, CMT, YTYPE, FLAG, or what the code tests)",
    )
    if scaled:
        parser.add_argument(
            "--dv-scale",
            choices=INVERSE_TRANSFORMS,
            help="the scale of DV for all endpoints (default: from the code)",
        )
    add_threads_option(parser)


def show_progress(completed_count: int, total_count: int) -> None:
    """Update the progress line if stderr is a terminal, and clear it on completion."""
    if sys.stderr.isatty() and (
        completed_count == total_count or completed_count % (total_count // 100 + 1) == 0
    ):
        line = f"{completed_count} of {total_count}"
        print(
            line if completed_count < total_count else " " * len(line), end="\r", file=sys.stderr, flush=True
        )


def print_and_save_result(result: WorkflowResult, output: Path | None) -> int:
    """Print `result`, save its page to `output` or its default path, and return exit code 0."""
    print(result, flush=True)
    figures = [figure for section in result.sections for figure in section.figure_specs]
    for completed_count, _ in enumerate(
        (figure.png for figure in figures), 1
    ):  # rendering dominates the time
        show_progress(completed_count, len(figures))
    paths = result.save(output, lambda notice: print(f"Note: {notice}", file=sys.stderr))
    print(f"Wrote {', '.join(map(str, paths))}")
    return 0


def _parse_html_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".html" or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} must end in .html, and its directory must exist")
    return path
