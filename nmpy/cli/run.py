"""nmpy run"""

import argparse
from pathlib import Path

from nmpy.cli.console import ConsoleObserver
from nmpy.cli.options import add_threads_option
from nmpy.output.file_recorder import OutputPolicy
from nmpy.pipeline.run import RunSettings, write_run


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("control", type=Path, help="the control stream; data and output are relative to it")
    parser.add_argument("listing", type=Path, nargs="?", help="default: the control stream's name with .lst")
    add_threads_option(parser)
    parser.add_argument(
        "--at",
        type=Path,
        metavar="EXT",
        help="evaluate at the final estimates in this .ext file, from the ETAs in its .phi file, "
        "with no search or covariance step",
    )


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    settings = RunSettings(arguments.threads)
    if arguments.at:
        from nmpy.output.reading import read_estimates, read_final_individuals  # imports pandas

        settings = RunSettings(
            arguments.threads,
            read_estimates(arguments.at),
            evaluate_only=True,
            stored_individuals=read_final_individuals(arguments.at),
        )
    policy = OutputPolicy(is_evaluation=settings.evaluate_only, estimates_path=arguments.at)
    return run_on_console(arguments.control, arguments.listing, settings, policy)


def run_on_console(control: Path, listing: Path | None, settings: RunSettings, policy: OutputPolicy) -> int:
    """Run `control` with console output and return exit code 0. Errors propagate."""
    with ConsoleObserver() as console:
        listing_path = write_run(control, listing, settings, console, policy)
    print(f"Wrote {listing_path}")
    return 0
