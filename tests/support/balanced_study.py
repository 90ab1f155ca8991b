"""A balanced random-intercept study, whose maximum-likelihood estimates have closed forms."""

import numpy as np

VALUES = np.array([[9.0, 10, 12], [14, 15, 13.5], [7, 9, 8], [11, 13.5, 12], [10, 9, 12]])
SUBJECT_COUNT, OBSERVATIONS_PER_SUBJECT = VALUES.shape
MEAN = VALUES.mean()
SIGMA = VALUES.var(axis=1, ddof=1).mean()
OMEGA = VALUES.mean(axis=1).var() - SIGMA / OBSERVATIONS_PER_SUBJECT

DATA = "ID,TIME,DV\n" + "".join(f"{i + 1},{j},{value}\n" for (i, j), value in np.ndenumerate(VALUES))
HEADER = """$PROBLEM Balanced
$INPUT ID TIME DV
$DATA data.csv IGNORE=@ REWIND
"""
CODE = """$PRED
Y = THETA(1) + ETA(1) + EPS(1)
"""
PARAMETERS = """$THETA (0,5) ; MEAN
$OMEGA 1 ; BETWEEN
$SIGMA 2
"""
MODEL = HEADER + CODE + PARAMETERS
TABLE = "$TABLE ID TIME NOPRINT ONEHEADER FILE=sdtab1\n"
FIT = MODEL + "$ESTIMATION METHOD=1 PRINT=1 MSFO=run1.msf\n$COVARIANCE\n" + TABLE


def compute_objective(mean=MEAN, omega=OMEGA, sigma=SIGMA):
    """Return the exact -2 log likelihood, without its constant."""
    covariance = omega + sigma * np.eye(OBSERVATIONS_PER_SUBJECT)
    residuals = VALUES - mean
    squares = np.sum(residuals @ np.linalg.inv(covariance) * residuals)
    return SUBJECT_COUNT * np.linalg.slogdet(covariance)[1] + squares


def write_run_files(directory, text=FIT, name="run1.ctl"):
    """Write data.csv and the control stream `text` to `directory`; return the stream's path."""
    (directory / "data.csv").write_text(DATA)
    (directory / name).write_text(text)
    return directory / name


def read_directory_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}
