"""Detection of edits to a model or its data since a run, by content and never by timestamp."""

from pathlib import Path

import numpy as np

from nmpy.common.errors import Diagnostic, InputError, NmpyError, Position
from nmpy.control.files import resolve_path
from nmpy.data.dataset import Dataset
from nmpy.model.problem import ControlStream, Problem
from nmpy.model.steps import OutputItemKind, TableSpec
from nmpy.output import digests
from nmpy.output.file_references import find_included_files
from nmpy.output.reading.run import LISTING_DIGITS
from nmpy.pipeline.bound_model import BoundModel
from nmpy.results.initial_estimates import validate_estimates
from nmpy.results.run import RunResult

_OBJECTIVE_TOLERANCE = 0.05
_TABLE_TOLERANCE = 1e-4  # relative: the default FORMAT has five significant digits


def get_rerun_hint(control: Path) -> str:
    return f"Fit it with: nmpy run {control}"


def check_model_unchanged(stream: ControlStream, run: RunResult) -> None:
    """Raise InputError if the model differs from that of `run`.

    Comments, whitespace, tables, plots and $COVARIANCE are ignored.
    """
    assert run.listing
    control, stored_digest = stream.path, run.digests.get(digests.MODEL_KEY)
    model = digests.normalize_model(control, stream.text)
    if model != digests.normalize_model(control, run.control_text):
        cause = f"the model was edited since the fit in {run.listing.name}"
    elif find_included_files(stream.text, control.parent) and stored_digest not in (
        None,
        digests.compute_model_digest(control, stream.text),
    ):
        cause = f"the model was edited since the fit in {run.listing.name}, in an included file"
    else:
        return
    raise InputError(Diagnostic(cause, Position(str(control)), get_rerun_hint(control)))


def check_data_unchanged(control: Path, problem: Problem, data: Dataset, run: RunResult) -> list[str]:
    """Raise InputError if the data differ. Return warnings if that is undecidable without a digest."""
    assert run.listing
    listing_name = run.listing.name
    path, recorded = resolve_path(control.parent, problem.data.file), run.problems[problem.number - 1]

    def build_error(detail: str) -> InputError:
        cause = f"the data were edited since the fit in {listing_name}{detail}"
        return InputError(Diagnostic(cause, Position(str(path)), get_rerun_hint(control)))

    if (len(data.values), int(data.observed.sum())) != (
        recorded.record_count,
        recorded.observation_count,
    ):
        raise build_error(
            f", which had {recorded.record_count} records and {recorded.observation_count} observations"
        )
    data_digests = digests.compute_data_digests(problem.number, path, data)
    if data_digests.items() & run.digests.items():
        return []
    if data_digests.keys() & run.digests.keys():
        raise build_error("")
    objective = _evaluate_objective(problem, data, run)
    if objective is not None and abs(objective - run.ofv) <= _OBJECTIVE_TOLERANCE:
        return []  # even if a table differs: another run may have overwritten it
    if difference := _find_table_difference(problem, data, run):
        raise build_error(f": {difference}")
    warning = f"{listing_name} has no digest of the data, so nmpy cannot confirm that they are unchanged"
    if objective is not None:
        warning += f"; its estimates now give an OFV of {objective:.3f}, not {run.ofv:.3f}"
    return [warning]


def _evaluate_objective(problem: Problem, data: Dataset, run: RunResult) -> float | None:
    """Return the OFV at the final estimates of `run`, or None if it is not reproducible."""
    if (
        not problem.estimations[-1].method.spec.has_reproducible_objective
        or run.estimate_digits == LISTING_DIGITS
    ):
        return None
    start = validate_estimates(problem, run.final.estimates, None)
    try:
        stored = run.final.conditional_individuals
        return BoundModel(problem, data).compute_objective(start, stored_individuals=stored).objective
    except NmpyError:
        return None


def _find_table_difference(problem: Problem, data: Dataset, run: RunResult) -> str | None:
    """Describe the first data item that differs from its copy in a table of `run`, if any."""
    for table in problem.tables:
        if not table.file or table.file not in run.tables or not _is_comparable(table):
            continue
        try:
            frame = run.tables[table.file]
        except InputError:
            continue
        frame = frame.loc[:, ~frame.columns.duplicated()]
        if len(frame) != len(data.values):
            continue
        labels = {item.name: item.label for item in table.items if item.kind is OutputItemKind.DATA}
        columns = data.restore_misdat(
            {name: data.get_column(name) for name in labels if labels[name] in frame}
        )
        for name, column in columns.items():
            differs = ~np.isclose(frame[label := labels[name]], column, rtol=_TABLE_TOLERANCE, atol=0)
            if differs.any():
                return f"{label} on line {data.lines[differs][0]} differs from its value in {table.file}"
    return None


def _is_comparable(table: TableSpec) -> bool:
    has_default_format = table.format == TableSpec.format and not (table.row_format or table.id_format)
    return has_default_format and not table.sort_by
