"""Prints the type I error rate of the likelihood-ratio test. Run both control streams first."""

from pathlib import Path

import numpy as np

CRITICAL_VALUE = 3.84  # chi-square with one degree of freedom, at 5%
FINAL_ROW = "-1000000000"


def read_objectives(ext_path: Path) -> np.ndarray:
    """The final objective of each trial (rows) under FO and FOCE (columns)."""
    rows = [line.split() for line in ext_path.read_text().splitlines()]
    return np.array([float(row[-1]) for row in rows if row[:1] == [FINAL_ROW]]).reshape(-1, 2)


if __name__ == "__main__":
    directory = Path(__file__).parent
    ofv_differences = read_objectives(directory / "reduced.ext") - read_objectives(directory / "full.ext")
    for method, rate in zip(("FO", "FOCE"), (ofv_differences > CRITICAL_VALUE).mean(axis=0), strict=True):
        print(f"{method}: {rate:.1%} of {len(ofv_differences)} trials")
