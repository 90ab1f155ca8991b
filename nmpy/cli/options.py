"""Arguments that several commands take."""

import argparse

MAX_THREADS = 1024


def add_threads_option(parser: argparse.ArgumentParser) -> None:
    """Add --threads, from 1 to MAX_THREADS."""
    parser.add_argument(
        "--threads",
        type=_parse_thread_count,
        metavar="N",
        help="threads over subjects; the results do not depend on it (default: the CPU count, up to 8)",
    )


def _parse_thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise argparse.ArgumentTypeError(f"{text} is not an integer from 1 to {MAX_THREADS}")
    return int(text)
