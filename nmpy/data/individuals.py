"""Grouping of records into individuals, and replication by REPL."""

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.common.errors import Diagnostic, InputError
from nmpy.control.data_spec import DataSpec, InputSpec
from nmpy.data.cell_table import Indices
from nmpy.data.columns import Columns, has_observation
from nmpy.data.dataset import DataRequirements

GENERATED_ID = ".ID."
MAX_REPLICATED_RECORDS = 20_000_000


def select_id_label(input_spec: InputSpec, requirements: DataRequirements) -> str | None:
    """Return the item whose change of value starts an individual; None if each record is an individual."""
    kept = input_spec.kept_labels
    if not requirements.single_subject or input_spec.has_l1_label:
        return "ID" if "ID" in kept else None
    return "L2" if "L2" in kept else GENERATED_ID


def generate_ids(columns: Columns) -> Array:
    """Return one ID per record, alternating between 1 and 2 after each observation."""
    observed = has_observation(columns)
    return np.where((np.cumsum(observed) - observed) % 2, 2.0, 1.0)


def mark_run_starts(values: Array) -> Mask:
    """Return a mask of the first element of each run of equal `values`."""
    return np.asarray(np.r_[True, values[1:] != values[:-1]])


def mark_subject_starts(columns: Columns, requirements: DataRequirements) -> Mask:
    """Return a mask of each subject's first record. Single-subject data have one, whatever the grouping."""
    count = len(columns["DV"])
    if requirements.single_subject:
        return np.asarray(np.arange(count) == 0)
    return mark_run_starts(columns["ID"]) if "ID" in columns else np.ones(count, dtype=np.bool_)


def repeat_subjects(
    columns: Columns, requirements: DataRequirements, spec: DataSpec
) -> tuple[Columns, Indices]:
    """Copy each subject REPL_ times, then the data set REPL times.

    Returns the new columns and each new record's source row. Raises InputError without population data and an
    ID item, or unless the result has 1 to `MAX_REPLICATED_RECORDS` records.
    """
    if requirements.single_subject or "ID" not in columns:
        raise InputError(Diagnostic("REPL and REPL_ need population data with an ID item", spec.position))
    starts = np.flatnonzero(mark_run_starts(columns["ID"]))
    sizes = np.diff(np.r_[starts, len(columns["ID"])])
    requested_counts = columns["REPL_"][starts] if "REPL_" in columns else np.ones(len(starts))
    copy_counts = np.clip(requested_counts, 0, MAX_REPLICATED_RECORDS + 1).astype(np.int64)
    total = int(copy_counts @ sizes) * spec.replicates
    if not 0 < total <= MAX_REPLICATED_RECORDS:
        message = f"replication must give between 1 and {MAX_REPLICATED_RECORDS:,} records"
        raise InputError(Diagnostic(message, spec.position))

    subjects = np.tile(np.repeat(np.arange(len(starts)), copy_counts), spec.replicates)
    replicate_indices = np.repeat(np.arange(spec.replicates), copy_counts.sum())
    copy_numbers = replicate_indices * copy_counts[subjects] + np.tile(
        _concatenate_ranges(copy_counts), spec.replicates
    )
    source_rows = np.repeat(starts[subjects], sizes[subjects]) + _concatenate_ranges(sizes[subjects])
    copied = {label: values[source_rows] for label, values in columns.items()}
    max_copy_count = int(copy_counts.max()) * spec.replicates
    min_id_gap = np.diff(np.unique(columns["ID"])).min(initial=np.inf)
    id_increment = 1.0 if max_copy_count <= min_id_gap else 10.0 ** -(len(str(max_copy_count)) + 1)
    copied["ID"] += id_increment * np.repeat(copy_numbers, sizes[subjects])
    return copied, source_rows


def _concatenate_ranges(sizes: Indices) -> Indices:
    """Return the concatenation of `range(size)` for each of `sizes`."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
