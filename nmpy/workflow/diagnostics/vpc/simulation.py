"""Simulation of observations on the design of the data, including models without $SIMULATION code."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, RunError
from nmpy.data.dataset import Dataset
from nmpy.model.ir.nodes import Code, Draw, iter_statements
from nmpy.model.steps import RandomSourceSpec, Simulation
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.subproblem import SubproblemResult
from nmpy.workflow.common.fitted_model import FittedModel
from nmpy.workflow.common.result import ProgressCallback
from nmpy.workflow.diagnostics.code_patterns import find_censoring_items
from nmpy.workflow.diagnostics.records import AnnotatedRecords


def remove_censoring(code: Code, records: AnnotatedRecords, is_censored: pd.Series) -> Dataset:
    """Return a copy of the data in which censoring items take the values of an adjacent uncensored record.

    If some items alone identify the censored records, the others, such as a tested covariate, are unchanged.
    """
    data = replace(records.data, values=records.data.values.copy())
    for _, rows in records.group_by_endpoint(records.observations):
        items, is_row_censored = find_censoring_items(code), is_censored[rows.index]
        indicator_items = {
            label
            for label in items
            if not rows[label][is_row_censored].isin(rows[label][~is_row_censored]).any()
        }
        for item in indicator_items or items:
            data.get_column(item)[rows.index] = (
                rows[item].mask(is_censored).ffill().bfill().fillna(rows[item])
            )
    return data


def simulate_observations(
    fitted: FittedModel,
    data: Dataset,
    samples: int,
    seed: int,
    progress: ProgressCallback | None,
    notices: list[str],
) -> Iterator[Array]:
    """Yield `samples` simulated DV columns, shape (records,). Raise RunError on a non-finite observation.

    Random sources after the first are uniform. Distinct simulation notices, such as those about resampled
    subjects, are appended to `notices`.
    """
    code = fitted.problem.code
    source_count = max((draw.source for draw in _find_draws(code)), default=1)
    sources = tuple(RandomSourceSpec(seed + index, uniform=index > 0) for index in range(source_count))
    step = Simulation(sources, samples, rewind=True)
    replicates = BoundModel(fitted.problem, data).simulate(fitted.estimates, step)
    for subproblem in _add_failure_hint(replicates):
        assert subproblem.simulated_data is not None
        values = subproblem.simulated_data.get_column("DV")
        if not np.isfinite(values[data.observed]).all():
            raise RunError(Diagnostic(f"simulation {subproblem.number} gave a non-finite DV"))
        notices.extend(text for text in map(str, subproblem.notices) if text not in notices)
        if progress:
            progress(subproblem.number, samples)
        yield values.copy()


def _add_failure_hint(replicates: Iterator[SubproblemResult]) -> Iterator[SubproblemResult]:
    try:
        yield from replicates
    except RunError as error:
        hint = "A form such as THETA*(1 + ETA) can be negative; THETA*EXP(ETA) cannot."
        raise RunError(
            Diagnostic("the model fails at simulated ETAs", hint=hint), *error.diagnostics
        ) from None


def _find_draws(code: Code) -> list[Draw]:
    return [statement for statement in iter_statements(code.pk + code.error) if isinstance(statement, Draw)]
