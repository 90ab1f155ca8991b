"""A data set as a DataFrame, with derived columns for diagnostics. Their names are in lower case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import RESERVED_LABELS
from nmpy.data.dataset import Dataset, EventItems
from nmpy.model.problem import Problem
from nmpy.model.steps import RESIDUAL_ITEMS
from nmpy.workflow.common.inputs import find_missing_values
from nmpy.workflow.diagnostics import endpoints
from nmpy.workflow.diagnostics.doses import TIME_AFTER_DOSE, DoseRouting, find_last_doses

NO_ENDPOINT = "NONE"

_RESET_EVENTS = (3, 4)
_NON_COVARIATE_LABELS = RESERVED_LABELS | RESIDUAL_ITEMS | {".ID.", "IPRED", "IWRES"}


@dataclass(frozen=True)
class AnnotatedRecords:
    """A data set whose `frame` adds `subject` (0-based) and, under PREDPP, `occasion`.

    An occasion starts at each new subject or reset. Observations also have `prediction`, its `scale`, and the
    columns of `find_last_doses` for the drug of their endpoint.
    """

    data: Dataset
    frame: pd.DataFrame
    endpoint_items: tuple[str, ...]  # data items whose values identify the endpoint

    @property
    def observations(self) -> pd.DataFrame:
        return self.frame[self.data.observed]

    @property
    def covariates(self) -> list[str]:
        """The items that are not reserved and that differ between observations."""
        labels = [
            label for label in self.data.labels if label not in {*_NON_COVARIATE_LABELS, *self.endpoint_items}
        ]
        return [label for label in labels if np.ptp(self.data.get_column(label)[self.data.observed])]

    @property
    def known_covariates(self) -> pd.DataFrame:
        """The covariates on every record, with NaN where they are missing."""
        columns = {
            label: self.frame[label].mask(find_missing_values(self.data, label)) for label in self.covariates
        }
        return pd.DataFrame(columns, self.frame.index)

    def select_varying_covariates(self, rows: pd.DataFrame) -> list[pd.Series]:
        """Return the covariates that vary in `rows`, with NaN where they are missing."""
        return [values for _, values in self.known_covariates.loc[rows.index].items() if values.nunique() > 1]

    @property
    def time_columns(self) -> list[str]:
        """TIME, and the time after dose if it differs from TIME."""
        rows, times = self.observations, [name for name in ("TIME",) if name in self.frame]
        if TIME_AFTER_DOSE in rows and (rows[TIME_AFTER_DOSE] - rows["TIME"]).abs().max() > 0:
            times.append(TIME_AFTER_DOSE)
        return times

    @property
    def key_columns(self) -> list[str]:
        """The columns that identify an observation."""
        return ["ID", *self.time_columns, *self.endpoint_items]

    @property
    def size_description(self) -> str:
        return f"{self.frame['subject'].iloc[-1] + 1} subjects, {self.data.observed.sum()} observations"

    def group_by_endpoint(self, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield (name suffix, rows) for each endpoint. The suffix is like ", CMT 2"; "" for one endpoint."""
        if self.endpoint_items:
            for levels, group in rows.groupby(list(self.endpoint_items)):
                pairs = zip(self.endpoint_items, levels, strict=True)
                yield "".join(f", {label} {level:g}" for label, level in pairs), group
        elif len(rows):
            yield "", rows

    def describe_endpoints(self, rows: pd.DataFrame, describe_scale: Callable[[str], str]) -> str:
        """Describe the scale once if all `rows` share it, or else for each endpoint."""
        if rows["scale"].nunique() == 1:
            return describe_scale(rows["scale"].iloc[0])
        return "; ".join(
            f"{suffix.lstrip(', ') or 'all'}: {' or '.join(map(describe_scale, group['scale'].unique()))}"
            for suffix, group in self.group_by_endpoint(rows)
        )


def annotate_records(
    problem: Problem, data: Dataset, endpoint: str | None = None, dv_scale: str | None = None
) -> AnnotatedRecords:
    """Add the derived columns. `endpoint` and `dv_scale` override what is inferred from the code.

    Raise InputError if either is invalid or `data` has no observations.
    """
    if dv_scale:
        endpoints.check_scale(dv_scale)
    if not data.observed.any():
        raise InputError(Diagnostic(f"{data.file} has no observations"))
    frame = pd.DataFrame(data.values, columns=list(data.labels))
    subjects = np.repeat(np.arange(data.subject_count), np.diff(data.starts))
    frame["subject"] = 0 if problem.single_subject else subjects
    if problem.single_subject or "ID" not in frame:
        frame["ID"] = frame["subject"] + 1.0
    if data.events:
        is_occasion_start = frame["subject"].diff().ne(0) | np.isin(data.events.evid, _RESET_EVENTS)
        frame["occasion"] = is_occasion_start.cumsum()
    observations = frame[data.observed]
    selectors = endpoints.find_selectors(problem, observations)
    inferred_items = endpoints.choose_endpoint_items(observations, selectors)
    endpoint_items = _choose_endpoint_items(data, observations, endpoint, inferred_items)
    compartments = pd.Series(data.events.predicted if data.events else 0, frame.index)[data.observed]
    predictions = endpoints.describe_predictions(problem, observations, inferred_items, compartments)
    frame["prediction"] = predictions
    frame["scale"] = dv_scale or predictions.map(lambda prediction: prediction.scale)
    if data.events:
        frame = frame.join(_find_endpoint_doses(problem, data.events, frame))
    return AnnotatedRecords(data, frame, endpoint_items)


def resolve_item_label(data: Dataset, name: str) -> str:
    """Return the label of item `name`, which may be a synonym. Raise InputError if `data` lacks it."""
    label = data.synonyms.get(name.upper(), name.upper())
    if label not in data.labels:
        hint = f"The items are {', '.join(data.labels)}."
        raise InputError(Diagnostic(f"the data have no item {name}", hint=hint))
    return label


def _choose_endpoint_items(
    data: Dataset, observations: pd.DataFrame, endpoint: str | None, inferred_items: list[str]
) -> tuple[str, ...]:
    if endpoint and endpoint.upper() == NO_ENDPOINT:
        return ()
    labels = [resolve_item_label(data, endpoint)] if endpoint else inferred_items
    count, limit = len(observations[labels].drop_duplicates()) if labels else 1, endpoints.MAX_ENDPOINT_COUNT
    if count > limit:
        message = f"{', '.join(labels)} would make {count} endpoints, and the limit is {limit}"
        raise InputError(Diagnostic(message, hint="Name another item with --endpoint, or none."))
    return tuple(labels) if count > 1 else ()


def _find_endpoint_doses(problem: Problem, events: EventItems, frame: pd.DataFrame) -> pd.DataFrame:
    """Return each observation's last dose. Without a unique drug, any dose counts and `last dose` is NaN."""
    routing, predictions = DoseRouting(problem, events), frame["prediction"].dropna()
    drugs = {
        prediction: routing.find_drug_compartments(prediction.compartments)
        for prediction in predictions.unique()
    }
    parts = []
    for drug in set(drugs.values()):
        compartments = drug or frozenset(events.compartment.tolist())
        last_doses = find_last_doses(events, frame, compartments, routing.find_split_compartments(drug))
        if not drug:
            last_doses["last dose"] = np.nan
        parts.append(
            last_doses.loc[predictions.index[[drugs[prediction] == drug for prediction in predictions]]]
        )
    return pd.concat(parts)
