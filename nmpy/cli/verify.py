"""nmpy verify"""

import argparse
import json
import sys
from datetime import datetime
from pathlib import Path

from nmpy.cli import EXIT_BAD_INPUT
from nmpy.cli.diff import MAX_DIFFERENCES_SHOWN, add_comparison_options, build_tolerances
from nmpy.cli.options import add_threads_option
from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.workflow.diff.verification import (
    Verification,
    VerificationOptions,
    VerificationVerdict,
    find_listings,
    verify_listing,
)
from nmpy.workflow.diff.verification_formatting import (
    format_details,
    format_summary,
    format_verification_record,
    serialise_verification,
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("path", type=Path, help="a NONMEM listing, or a directory to search for them")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write a full record to this new text file"
    )
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="look for data files here, relative to each listing"
    )
    add_threads_option(parser)
    add_comparison_options(parser)


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    path, report = arguments.path, arguments.report
    if report and (report.exists() or not report.parent.is_dir()):
        raise InputError(
            Diagnostic("the report must be a new file in a directory that exists", Position(str(report)))
        )
    listings = list(find_listings(path)) if path.is_dir() else [path]
    if not listings:
        raise InputError(Diagnostic("there is no NONMEM listing in this directory", Position(str(path))))
    options = VerificationOptions(build_tolerances(arguments), arguments.threads, arguments.data)
    verifications = []
    for number, listing in enumerate(listings, 1):
        print(f"Verifying {listing} ({number} of {len(listings)})", file=sys.stderr)
        verifications.append(verify_listing(listing, options))
    _print_verifications(verifications, arguments)
    if report:
        with report.open("x", encoding="utf-8", errors="replace") as file:
            print(
                *format_verification_record(verifications, options.tolerances, datetime.now().astimezone()),
                sep="\n",
                file=file,
            )
    verdicts = {verification.verdict for verification in verifications}
    return (
        EXIT_BAD_INPUT
        if VerificationVerdict.NOT_VERIFIED in verdicts
        else int(verdicts != {VerificationVerdict.AGREES})
    )


def _print_verifications(verifications: list[Verification], arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps([serialise_verification(verification) for verification in verifications], indent=1))
    elif arguments.path.is_dir():
        print(*format_summary(verifications), sep="\n")
    else:
        print(*format_details(verifications[0], None if arguments.all else MAX_DIFFERENCES_SHOWN), sep="\n")
