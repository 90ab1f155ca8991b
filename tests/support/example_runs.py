"""Runs a copy of an example, and reads the results without nmpy's own readers."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from nmpy.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
ESTIMATES, STANDARD_ERRORS = "-1000000000", "-1000000001"


@dataclass(frozen=True)
class ExampleRun:
    stream: Path

    @property
    def listing(self):
        return self.stream.with_suffix(".lst").read_text()

    def read_ext_row(self, iteration):
        """Return a row of the last .ext table by column name, with the objective as OBJ."""
        _, header, *rows = self.stream.with_suffix(".ext").read_text().split("TABLE NO.")[-1].splitlines()
        (values,) = (row.split()[1:] for row in rows if row.split()[:1] == [iteration])
        return dict(zip([*header.split()[1:-1], "OBJ"], map(float, values), strict=True))


def copy_example(name, directory):
    source = EXAMPLES / f"{name}.ctl"
    for file in [source, *source.parent.glob("*.csv")]:
        shutil.copy(file, directory)
    return directory / source.name


def run_example(stream):
    assert main(["run", str(stream)]) == 0
    return ExampleRun(stream)
