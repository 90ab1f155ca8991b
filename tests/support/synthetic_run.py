"""A small run with synthetic results, for tests of the output writers, readers and comparisons."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nmpy.data.dataset import Dataset
from nmpy.model import load_stream
from nmpy.output import listing
from nmpy.output.side_files import format_side_files
from nmpy.results.estimation import (
    CovarianceResult,
    EstimationResult,
    IndividualEstimates,
    Iteration,
    ShrinkageStatistics,
    Status,
    Termination,
)
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult

TIMESTAMP = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
FOCE = "METHOD=1 INTERACTION PRINT=2"
CONTROL = """$PROBLEM a line
$INPUT ID TIME DV
$DATA line.csv
$PRED
Y = THETA(1) + ETA(1) + (THETA(2) + ETA(2)) * TIME + EPS(1)
$THETA (0, 1) ; BASE <b>
$THETA -0.5 FIX ; SLOPE
$OMEGA BLOCK(2) 0.1 0.01 0.1
$SIGMA 1 ; NOISE
$ESTIMATION {options}
$COVARIANCE PRINT=E
$TABLE ID TIME DV PRED NPDE NOAPPEND NOPRINT FILE=sdtab
"""
TABLE = """TABLE NO.  1
 ID          TIME        DV          PRED        NPDE
  1.0000E+00  0.0000E+00  2.1000E+00  2.0000E+00  1.0000E+00
  5.0000E+00  1.0000E+00  1.4000E+00  1.5000E+00 -1.0000E+00
  9.0000E+00  2.0000E+00  1.2000E+00  1.0000E+00  2.0000E-01
"""
DATA = Dataset(
    file="line.csv",
    labels=("ID", "TIME", "DV"),
    synonyms={},
    values=np.array([[1, 0, 2.1], [5, 1, 1.4], [9, 2, 1.2]]),
    lines=np.arange(1, 4),
    starts=np.arange(4),
    observed=np.ones(3, bool),
    events=None,
)
INITIAL = Estimates(np.array([1, -0.5]), np.array([[0.1, 0.01], [0.01, 0.1]]), np.array([[1.0]]))
FINAL = Estimates(np.array([2.01234, -0.5]), np.array([[0.04, 0.03], [0.03, 0.09]]), np.array([[0.25]]))
# THETA1, THETA2, SIGMA(1,1), OMEGA(1,1), OMEGA(2,1), OMEGA(2,2); THETA1 and SIGMA correlate by 0.5.
ERRORS = np.array([0.2, 0, 0.05, 0.02, 0.012, 0.03])
COVARIANCE = np.diag(ERRORS**2)
COVARIANCE[0, 2] = COVARIANCE[2, 0] = 0.005
RESULT = EstimationResult(
    method="First Order Conditional Estimation with Interaction",
    estimates=FINAL,
    fixed=ERRORS == 0,
    objective=12.5,
    termination=Termination(Status.CONVERGED, 9, 3.4),
    iterations=tuple(
        Iteration(number, 20.0 - 2.5 * number, INITIAL, 2 * number + 1, np.full(5, 0.1), np.arange(5.0))
        for number in range(4)
    ),
    gradient=np.array([4.0, 0, 0, 0, 0, 0]),
    individuals=IndividualEstimates(
        ids=np.array([1.0, 5, 9]),
        etas=np.array([[0.1, -0.2], [0.0, 0.3], [-0.1, -0.1]]),
        eta_covariances=np.tile([[0.01, 0.002], [0.002, 0.03]], (3, 1, 1)),
        objectives=np.array([4.0, 3.5, 5.0]),
    ),
    shrinkage=(
        ShrinkageStatistics(
            *np.array([[0, 0], [0.1, 0.2], [1, 1], [3, 3], [50, 10], [40, 20]]), np.array([20.0]), np.ones(2)
        ),
    ),
    covariance=CovarianceResult(COVARIANCE, np.linalg.pinv(COVARIANCE)),
    normal_observation_count=3,
)


def parse_problem(control):
    return load_stream(Path("run.ctl"), control).problems[0]


def write_synthetic_run(directory, options=FOCE, control=CONTROL, data=DATA, table=TABLE, **changes):
    """Write the run's files and return the listing's path. `changes` override fields of RESULT."""
    control = control.format(options=options)
    problem, result = parse_problem(control), SubproblemResult(0, (replace(RESULT, **changes),))
    directory.mkdir(exist_ok=True)
    for name, text in [*format_side_files(problem, result, "run", 1), ("sdtab", table)]:
        (directory / name).write_text(text)
    (directory / "run.lst").write_text(
        listing.format_header(control, (), TIMESTAMP)
        + listing.format_problem_summary(problem, data)
        + listing.format_subproblem(problem, result, 1)
        + listing.format_footer(1.5, TIMESTAMP)
    )
    return directory / "run.lst"
