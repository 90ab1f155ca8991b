"""nmpy update"""

import argparse
from pathlib import Path

from nmpy.workflow.editing.update import update_control_stream


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("old", type=Path, help="the control stream of a finished run")
    parser.add_argument("new", type=Path, help="the control stream to write; it must not exist")
    parser.add_argument("--from", dest="ext", type=Path, help="default: the .ext file of the finished run")


def execute_command(arguments: argparse.Namespace) -> int:
    """Run the command and return its exit code."""
    update_control_stream(arguments.old, arguments.new, arguments.ext)
    print(f"Wrote {arguments.new}")
    return 0
