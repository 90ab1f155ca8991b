"""Measures nmpy's speed on Linux and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import importlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import BenchmarkConfig, UnavailableError

# Each is a module in sections/, with its heading as its docstring and a function `run_benchmark(config)`.
SECTIONS = (
    "nlmixr2",
    "passes",
    "nonmem",
    "threads",
    "startup",
    "compiling",
    "scaling",
    "large",
    "starts",
    "reordering",
    "bootstrap",
    "features",
    "baseline",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: " + " ".join(SECTIONS))
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="the nmpy command to compare with")
    parser.add_argument(
        "--conform", type=Path, metavar="PATH", help="the driver of the NONMEM reference runs"
    )
    parser.add_argument("--rscript", default="Rscript", metavar="PATH", help="of an R that has nlmixr2")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="workloads or features")
    parser.add_argument("--repeats", type=int, metavar="N", help="of each timing (default: 2 to 5)")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.sections) - set(SECTIONS)):
        parser.error(f"no such section: {', '.join(unknown)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with TemporaryDirectory() as temporary_directory:
        os.environ["NMPY_CACHE"] = str(Path(temporary_directory, "cache"))
        config = BenchmarkConfig(
            Path(temporary_directory),
            arguments.baseline,
            arguments.conform,
            arguments.rscript,
            tuple(arguments.only),
            arguments.repeats,
        )
        for name in arguments.sections or SECTIONS:
            section = importlib.import_module(f"sections.{name}")
            print(f"### {section.__doc__}\n", flush=True)
            try:
                section.run_benchmark(config)
            except UnavailableError as error:
                print(f"Not measured: {error}\n")


if __name__ == "__main__":
    main()
