"""One estimation step's results, from its tables in the side files."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.output.estimation_report import NOT_ESTIMATED
from nmpy.output.side_files import SHRINKAGE_TYPES, ExtRow
from nmpy.results.estimation import (
    CovarianceResult,
    EstimationResult,
    IndividualEstimates,
    Iteration,
    SubpopulationResult,
)
from nmpy.results.parameters import Estimates

_ELEMENT = re.compile(r"(\w+)\((\d+),(\d+)\)")


def _normalize_label(label: str) -> str:
    """Return the label of the equivalent element of the lower triangle, for any ORDER."""
    match = _ELEMENT.fullmatch(label)
    return f"{match[1]}({match[3]},{match[2]})" if match and int(match[2]) < int(match[3]) else label


def infer_ext_shape(ext: pd.DataFrame) -> Estimates:
    """Return zero estimates with the dimensions of the .ext table `ext`."""
    theta, omega, sigma = (
        sum(bool(re.fullmatch(pattern, label)) for label in ext.columns)
        for pattern in (r"THETA.+", r"OMEGA\((\d+),\1\)", r"SIGMA\((\d+),\1\)")
    )
    return Estimates(np.zeros(theta), np.zeros((omega, omega)), np.zeros((sigma, sigma)))


def extract_ext_rows(ext: pd.DataFrame, shape: Estimates) -> dict[int, Array]:
    """Return the flat parameter values followed by the objective, by ITERATION."""
    values = np.column_stack([ext.rename(columns=_normalize_label)[shape.names], ext.iloc[:, -1]])
    return dict(zip(map(int, ext.iloc[:, 0]), values, strict=True))


def merge_ext_table(result: EstimationResult, ext: pd.DataFrame) -> EstimationResult:
    """Return `result`, parsed from the listing, with the more precise values of the .ext table."""
    shape = result.estimates
    rows = extract_ext_rows(ext, shape)
    final = rows[ExtRow.FINAL]
    if ExtRow.STANDARD_ERRORS in rows:
        result = merge_standard_errors(result, rows[ExtRow.STANDARD_ERRORS][:-1])
    fixed = rows[ExtRow.FIXED][:-1] != 0 if ExtRow.FIXED in rows else result.fixed
    return replace(
        result,
        estimates=shape.unpack_values(final[:-1]),
        objective=float(final[-1]),
        fixed=fixed & result.fixed if ExtRow.STANDARD_ERRORS in rows else fixed,  # a SAME block has errors
        iterations=tuple(
            Iteration(number, float(row[-1]), shape.unpack_values(row[:-1]))
            for number, row in rows.items()
            if number > ExtRow.FINAL
        ),
        gradient=-2 * rows[ExtRow.DERIVATIVES][:-1] if ExtRow.DERIVATIVES in rows else None,
    )


def merge_standard_errors(result: EstimationResult, errors: Array) -> EstimationResult:
    """Return `result` with a covariance matrix of variances `errors`**2 and NaN covariances."""
    estimated = (errors > 0) & (errors != NOT_ESTIMATED)
    matrix = np.where(np.outer(estimated, estimated), np.nan, 0.0)
    np.fill_diagonal(matrix, np.where(estimated, errors, 0) ** 2)
    covariance = replace(result.covariance or CovarianceResult(None), matrix=matrix)
    return replace(result, covariance=covariance, fixed=~estimated)


def extract_matrix(frame: pd.DataFrame, names: list[str]) -> Array:
    """Return the square matrix in `frame`, with rows and columns in the order of `names`."""
    labels = [_normalize_label(label) for label in frame.columns[1:]]
    return pd.DataFrame(frame.to_numpy()[:, 1:], labels, labels).loc[names, names].to_numpy()


def merge_covariances(listing_matrix: Array, file_matrix: Array) -> Array:
    """Replace the NaNs in `listing_matrix` from `file_matrix`, which has no values for a SAME block."""
    present = np.diag(file_matrix) > 0
    return np.where(np.isnan(listing_matrix) & np.outer(present, present), file_matrix, listing_matrix)


def parse_individuals(phi: pd.DataFrame, eta_count: int | None = None) -> IndividualEstimates:
    """Convert a .phi table. For PHIs, `etas` holds the PHIs and `mu_values` is zero."""
    phi = phi.rename(columns=_normalize_label)
    mean, covariance = ("PHI", "PHC") if "PHI(1)" in phi else ("ETA", "ETC")
    etas = phi.filter(regex=rf"^{mean}\(").to_numpy()[:, :eta_count]
    numbers = range(1, etas.shape[1] + 1)
    elements = phi[
        [_normalize_label(f"{covariance}({row},{column})") for row in numbers for column in numbers]
    ]
    return IndividualEstimates(
        ids=phi["ID"].to_numpy(),
        etas=etas,
        eta_covariances=elements.to_numpy().reshape(len(phi), len(numbers), len(numbers)),
        objectives=phi.iloc[:, -1].to_numpy(),
        mu_values=np.zeros_like(etas) if mean == "PHI" else None,
    )


def parse_subpopulations(phm: pd.DataFrame) -> tuple[SubpopulationResult, ...]:
    """Convert a .phm table to one result for each subpopulation."""
    return tuple(
        SubpopulationResult(parse_individuals(rows), rows["PMIX"].to_numpy())
        for _, rows in phm.groupby("SUBPOP")
    )


def parse_shrinkage_statistics(shk: pd.DataFrame) -> list[dict[str, Array]]:
    """Return the rows of a .shk table for each subpopulation, by their labels in the listing."""
    labels = dict(enumerate(SHRINKAGE_TYPES, 1))
    return [
        {labels[row[0]]: row[2:] for row in rows.to_numpy() if row[0] in labels}
        for _, rows in shk.groupby("SUBPOP")
    ]
