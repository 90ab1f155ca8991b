"""An estimation step's results as DataFrames."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.results.estimation import EstimationResult


def tabulate_estimates(result: EstimationResult, labels: Mapping[str, str]) -> pd.DataFrame:
    """Return one row per parameter, without the covariances that are fixed at zero."""
    names, values = result.estimates.names, result.estimates.flatten_values()
    errors = result.covariance.standard_errors if result.covariance else None
    frame = pd.DataFrame(
        {
            "label": [labels.get(name, "") for name in names],
            "estimate": values,
            "se": np.nan if errors is None else np.where(result.fixed, np.nan, errors),
        },
        index=pd.Index(names, name="parameter"),
    )
    frame["rse"] = 100 * frame["se"] / frame["estimate"].abs()
    frame["shrinkage"] = pd.Series(_map_variances_to_shrinkage(result), dtype=float)
    frame["fixed"] = result.fixed
    return frame.drop(index=frame.index[result.fixed & (values == 0) & result.estimates.off_diagonal])


def _map_variances_to_shrinkage(result: EstimationResult) -> dict[str, float]:
    """Return the shrinkage by diagonal element; empty for a mixture, which has one per subpopulation."""
    if len(result.shrinkage) != 1:
        return {}
    return {
        f"{name}({number},{number})": value
        for name, values in (("OMEGA", result.shrinkage[0].eta), ("SIGMA", result.shrinkage[0].eps))
        for number, value in enumerate(values, 1)
    }


def tabulate_covariance(result: EstimationResult) -> pd.DataFrame | None:
    """Return the covariance matrix of the estimated parameters, or None if there is none."""
    if not result.covariance or result.covariance.matrix is None:
        return None
    names = result.estimates.names
    return pd.DataFrame(result.covariance.matrix, names, names).loc[~result.fixed, ~result.fixed]


def tabulate_etas(result: EstimationResult, values: Array | None = None) -> pd.DataFrame | None:
    """Return the ETAs and OBJ by ID, or None. `values`, shape (subjects, ETAs), overrides the ETAs."""
    if not (individuals := result.individuals):
        return None
    names = [f"ETA({number})" for number in range(1, individuals.etas.shape[1] + 1)]
    frame = pd.DataFrame(
        individuals.etas if values is None else values, pd.Index(individuals.ids, name="ID"), names
    )
    return frame.assign(OBJ=individuals.objectives)


def tabulate_iterations(result: EstimationResult) -> pd.DataFrame:
    """Return the parameters and OBJ by iteration number."""
    return pd.DataFrame(
        [[*iteration.estimates.flatten_values(), iteration.objective] for iteration in result.iterations],
        pd.Index([iteration.number for iteration in result.iterations], name="iteration"),
        [*result.estimates.names, "OBJ"],
    )
