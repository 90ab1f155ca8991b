"""Visual predictive checks. The correction is that of Bergstrand, Hooker, Wallin and Karlsson (2011)."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.data.dataset import Dataset
from nmpy.workflow.common.fitted_model import FittedModel, load_fitted_model
from nmpy.workflow.common.result import ProgressCallback, ResultSection, WorkflowResult
from nmpy.workflow.diagnostics import code_patterns
from nmpy.workflow.diagnostics.doses import TIME_AFTER_DOSE
from nmpy.workflow.diagnostics.evaluation import evaluate_population, has_predictions
from nmpy.workflow.diagnostics.records import AnnotatedRecords, annotate_records, resolve_item_label
from nmpy.workflow.diagnostics.vpc import plots
from nmpy.workflow.diagnostics.vpc.simulation import remove_censoring, simulate_observations
from nmpy.workflow.diagnostics.vpc.statistics import VpcDesign, compute_bin_edges

_SAMPLE_COUNT_RANGE = range(20, 100_001)
_SEED_RANGE = range(1, 2**31 - 100)
_BIN_COUNT_RANGE = range(1, 101)
_MAX_STRATUM_COUNT = 48


def vpc(
    control: str | PathLike[str],
    *,
    samples: int = 500,
    seed: int = 1,
    x: str = "TIME",
    bins: int | Sequence[float] | None = None,
    stratify: Sequence[str] = (),
    corrected: bool = False,
    lloq: float | str | None = None,
    percentiles: Sequence[float] = (5, 50, 95),
    level: float = 95,
    log: bool = False,
    endpoint: str | None = None,
    dv_scale: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
) -> WorkflowResult:
    """Compare percentiles of the observations with those of data sets simulated from the fitted model.

    `x` is a data item, TAD or PRED. `bins` is their number or the edges between them. `corrected` corrects
    for the population prediction. `lloq` is the limit of quantification on the scale of DV, or its data item.
    """
    _check_options(samples, seed, bins, [*percentiles, level])
    fitted = load_fitted_model(Path(control))
    if not has_predictions(fitted.problem):
        raise InputError(Diagnostic("a VPC is not supported where Y is a likelihood on every record"))
    records = annotate_records(fitted.problem, fitted.data, endpoint, dv_scale)
    rows, data = _prepare_observations(fitted, records, lloq, threads)
    x = _resolve_x_column(records, x)
    rows, notices = _select_usable_rows(rows, x, corrected)
    rows = _assign_cells(rows, x, _resolve_stratum_labels(records, stratify), bins)
    design = _build_design(rows, sorted({*percentiles}), corrected)
    replicates = (
        values[rows.index] for values in simulate_observations(fitted, data, samples, seed, progress, notices)
    )
    table = (
        _tabulate_cells(rows, x)
        .merge(design.compare_with_simulations(rows["DV"].to_numpy(), replicates, level))
        .drop(columns="cell")
    )

    y = "Prediction-corrected DV" if corrected else "DV"
    censored = rows["DV"] < rows["limit"]
    rows[y] = (rows["DV"] * design.factor + design.shift).mask(censored)
    summary = {
        "Data": records.size_description,
        "Simulations": f"{samples}, with seed {seed}",
        "Outside": f"{table['outside'].sum()} of {len(table)} statistics miss their {level:g}% interval",
    }
    if corrected:
        summary["Correction"] = records.describe_endpoints(rows, _describe_correction)
    notices += map(str, fitted.notices)
    if lloq is not None and not censored.any():
        notices.append("no observation is below the limit; if such records were dropped, the check is biased")
    if any(code_patterns.find_assignments(fitted.problem.code, name) for name in ("YLO", "YUP")):
        notices.append("the simulated values are not truncated at YLO or YUP")
    figures = plots.build_vpc_figures(
        table, rows.assign(limit=np.nan) if corrected else rows, x, y, level, log
    )
    sections = [ResultSection("Check", figure_specs=figures), ResultSection("Bins", tables={"bins": table})]
    title = f"Visual predictive check of {fitted.path.name}"
    return WorkflowResult(title, fitted.path.with_suffix(".vpc.html"), summary, notices, sections)


def _describe_correction(scale: str) -> str:
    return "by the ratio of PREDs" if scale == "linear" else f"by the difference of {scale} PREDs"


def _check_options(
    samples: int, seed: int, bins: int | Sequence[float] | None, percentages: list[float]
) -> None:
    bin_count = bins if isinstance(bins, int) else 1 if bins is None else len(bins) + 1
    for name, value, allowed in (
        ("samples", samples, _SAMPLE_COUNT_RANGE),
        ("seed", seed, _SEED_RANGE),
        ("bins", bin_count, _BIN_COUNT_RANGE),
    ):
        if not allowed[0] <= value <= allowed[-1]:
            raise InputError(Diagnostic(f"{name} must be from {allowed[0]} to {allowed[-1]}, not {value}"))
    if len(percentages) < 2 or not all(0 < percentage < 100 for percentage in percentages):
        raise InputError(Diagnostic(f"percentiles and level must lie between 0 and 100, not {percentages}"))


def _prepare_observations(
    fitted: FittedModel, records: AnnotatedRecords, lloq: float | str | None, threads: int | None
) -> tuple[pd.DataFrame, Dataset]:
    """Return the observations with PRED and `limit` (censored DV is -inf), and the data set to simulate."""
    data, rows = fitted.data, records.observations
    population = evaluate_population(fitted.problem, data, fitted.estimates, ["PRED"], threads)
    is_likelihood = population["is likelihood"][rows.index]
    limit = (
        rows[resolve_item_label(data, lloq)] if isinstance(lloq, str) else -np.inf if lloq is None else lloq
    )
    if is_likelihood.any():
        if lloq is None:
            hint = "If they are censored, give the limit with --lloq. Other likelihoods are not supported."
            raise InputError(
                Diagnostic(f"Y is a likelihood on {is_likelihood.sum()} observations", hint=hint)
            )
        data = remove_censoring(fitted.problem.code, records, is_likelihood)
        population = evaluate_population(fitted.problem, data, fitted.estimates, ["PRED"], threads)
        if population["is likelihood"][rows.index].any():
            hint = "Set F_FLAG in an IF that tests data items, such as IF (BLQ.EQ.1)."
            raise InputError(Diagnostic("the censored observations cannot be simulated", hint=hint))
    return rows.assign(PRED=population["PRED"], limit=limit, DV=rows["DV"].mask(is_likelihood, -np.inf)), data


def _select_usable_rows(rows: pd.DataFrame, x: str, corrected: bool) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that can be binned and corrected, and notices of the omitted rows."""
    notices = []
    has_no_ratio = ~(rows["PRED"] > 0) & (rows["scale"] == "linear") & corrected
    for requirement, is_unusable in ((x, rows[x].isna()), ("positive PRED", has_no_ratio)):
        if count := is_unusable[rows.index].sum():
            rows = rows[~is_unusable[rows.index]]
            notices.append(f"{count} observations have no {requirement}, and are omitted")
    if rows.empty:
        raise InputError(*map(Diagnostic, [*notices, "no observation is left to check"]))
    return rows, notices


def _resolve_x_column(records: AnnotatedRecords, name: str) -> str:
    if name.upper() == "TAD" and "TAD" not in records.frame and TIME_AFTER_DOSE in records.frame:
        return TIME_AFTER_DOSE
    return "PRED" if name.upper() == "PRED" else _resolve_design_item(records, name)


def _resolve_stratum_labels(records: AnnotatedRecords, names: Sequence[str]) -> list[str]:
    labels = [_resolve_design_item(records, name) for name in ([names] if isinstance(names, str) else names)]
    return list(dict.fromkeys([*records.endpoint_items, *labels]))


def _resolve_design_item(records: AnnotatedRecords, name: str) -> str:
    if (label := resolve_item_label(records.data, name)) == "DV":
        raise InputError(Diagnostic("DV is what is simulated, so it cannot define bins or strata"))
    return label


def _assign_cells(
    rows: pd.DataFrame, x: str, strata: list[str], bins: int | Sequence[float] | None
) -> pd.DataFrame:
    """Add the columns `stratum` and `cell`; a cell is one bin of one stratum."""
    groups = rows.assign(all=0).groupby(strata or ["all"])
    if groups.ngroups > _MAX_STRATUM_COUNT:
        message = (
            f"{', '.join(strata)} would make {groups.ngroups} strata, and the limit is {_MAX_STRATUM_COUNT}"
        )
        raise InputError(Diagnostic(message))
    parts = []
    for stratum_index, (levels, group) in enumerate(groups):
        edges = (
            compute_bin_edges(group[x].to_numpy(), bins)
            if bins is None or isinstance(bins, int)
            else sorted(bins)
        )
        name = ", ".join(f"{label} {level:.10g}" for label, level in zip(strata, levels, strict=False))
        parts.append(
            group.assign(
                stratum=name or "all",
                cell=stratum_index * _BIN_COUNT_RANGE.stop + np.searchsorted(edges, group[x]),
            )
        )
    binned = pd.concat(parts)
    return binned.assign(cell=binned.groupby("cell").ngroup())


def _tabulate_cells(rows: pd.DataFrame, x: str) -> pd.DataFrame:
    columns = {"from": (x, "min"), "to": (x, "max"), "middle": (x, "median"), "observations": (x, "size")}
    return rows.groupby(["cell", "stratum"]).agg(**columns).reset_index()


def _build_design(rows: pd.DataFrame, percentiles: Sequence[float], corrected: bool) -> VpcDesign:
    cells = rows.groupby("cell")
    factor, shift = np.ones(len(rows)), np.zeros(len(rows))
    if corrected:
        if cells["scale"].nunique().max() > 1:
            cause = "the prediction correction needs one scale of DV in each bin, but the endpoints differ"
            raise InputError(Diagnostic(cause, hint="Omit --endpoint, or name the item that selects Y."))
        medians, is_linear = cells["PRED"].transform("median"), rows["scale"] == "linear"
        factor = (medians / rows["PRED"]).where(is_linear, 1.0).to_numpy()
        shift = (medians - rows["PRED"]).mask(is_linear, 0.0).to_numpy()
    cell_indices = [np.asarray(cells.indices[cell]) for cell in range(cells.ngroups)]
    return VpcDesign(cell_indices, percentiles, rows["limit"].to_numpy(float), factor, shift)
