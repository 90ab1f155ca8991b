"""The `bootstrap` workflow: refits to samples of the subjects, drawn with replacement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nmpy.common.errors import Diagnostic, InputError
from nmpy.results.parameters import Estimates, collect_parameter_labels
from nmpy.workflow.common.batch import open_batch
from nmpy.workflow.common.fitted_model import LoadedModel, find_listing, load_fitted_model, load_model
from nmpy.workflow.common.inputs import check_refittable, get_fit_termination, get_item_column, parse_names
from nmpy.workflow.common.plots.figure import FONT_SIZE, paginate_panels
from nmpy.workflow.common.refits import (
    ACCEPTED_STATUSES,
    BootstrapFitter,
    Indices,
    RefitResult,
    run_estimation_steps,
)
from nmpy.workflow.common.result import ProgressCallback, ResultSection, WorkflowResult
from nmpy.workflow.common.workers import check_workers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SAMPLE_COUNT = 100_000
_MIN_TAIL_COUNT = 5


def bootstrap(
    control: str | PathLike[str],
    *,
    samples: int = 1000,
    seed: int = 1,
    stratify: Sequence[str] = (),
    level: float = 95,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> WorkflowResult:
    """Return percentile intervals of a model's parameters, in the tables `intervals` and `samples`.

    Each stratum keeps its number of subjects. The fits start from the estimates of the finished run; a model
    without one is fitted first. The results are independent of `workers` and of `scheduler`, a Dask address.
    """
    _check_options(samples, seed, level)
    check_workers(workers, scheduler)
    path, items = Path(control), parse_names(stratify)
    fitted = load_fitted_model(path) if find_listing(path) else None
    model = fitted or load_model(path)
    check_refittable(model.problem, "bootstrap")
    strata = _build_strata(model, items)
    original = fitted.result if fitted else run_estimation_steps(model.problem, model.data)
    start = fitted.estimates if fitted else original.estimates
    fitter = BootstrapFitter(model.problem, model.data, start, strata, seed)
    settings = ("bootstrap", seed, items, start.flatten_values().tolist())
    with open_batch(model, settings, fitter, workers, scheduler, progress) as batch:
        resumed_count = len(batch.completed_fits)
        fits = batch.run_fits({str(sample): sample for sample in range(1, samples + 1)})
    notices = [*map(str, fitted.notices if fitted else ()), *_list_design_warnings(model, strata)]
    termination = get_fit_termination(fitted) if fitted else original.termination
    if (status := termination.status) not in ACCEPTED_STATUSES:
        notices.append(f"the fit to the original data has the status '{status.description}'")
    notices += _list_fit_warnings(fits, level)
    fixed = {
        name for name, is_fixed in zip(original.estimates.names, original.fixed, strict=True) if is_fixed
    }
    table = _tabulate_samples(fits, start).drop(columns=list(fixed), errors="ignore")
    status_counts = Counter(fit.status for fit in fits)
    summary = {
        "Samples": f"{samples} of {model.data.subject_count} subjects, with the seed {seed}",
        **({"Strata": f"{len(strata)}, by {', '.join(items)}"} if items else {}),
        "Fits": ", ".join(f"{count} {status}" for status, count in status_counts.most_common()),
        **({"Resumed": f"after {resumed_count} fits"} if resumed_count else {}),
    }
    title, page_path = f"Bootstrap of {path.name}", path.with_suffix(".bootstrap.html")
    return WorkflowResult(
        title,
        page_path,
        summary,
        notices,
        [_build_interval_section(model, start, table, level)],
        {"samples": table},
    )


def _check_options(samples: int, seed: int, level: float) -> None:
    for is_valid, message in (
        (1 <= samples <= MAX_SAMPLE_COUNT, f"samples must be from 1 to {MAX_SAMPLE_COUNT:,}, not {samples}"),
        (seed >= 0, f"seed must be non-negative, not {seed}"),
        (50 <= level < 100, f"level is in per cent and must be at least 50 and below 100, not {level}"),
    ):
        if not is_valid:
            raise InputError(Diagnostic(message))


def _build_strata(model: LoadedModel, items: Sequence[str]) -> list[Indices]:
    data = model.data
    subject_values = np.zeros((data.subject_count, len(items) + 1))
    for index, item in enumerate(items):
        column = get_item_column(model, item)
        subject_values[:, index] = column[data.starts[:-1]]
        if (
            changed := np.flatnonzero(column != np.repeat(subject_values[:, index], np.diff(data.starts)))
        ).size:
            location = f"on line {data.lines[changed[0]]} of {data.file}"
            raise InputError(
                Diagnostic(f"{item} cannot define strata: it changes within a subject {location}")
            )
    _, stratum, sizes = np.unique(subject_values, axis=0, return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        raise InputError(Diagnostic("no stratum has two subjects, so every sample would be the same"))
    return np.split(np.argsort(stratum.ravel(), kind="stable"), sizes.cumsum()[:-1])


def _list_design_warnings(model: LoadedModel, strata: Sequence[Indices]) -> Iterator[str]:
    if singleton_count := sum(len(stratum) == 1 for stratum in strata):
        yield f"{singleton_count} strata have one subject, who is in every sample; this narrows the intervals"
    if "ID" in model.problem.data_requirements.code_labels:
        yield "the code reads ID; a subject who is drawn twice has the same ID both times"


def _list_fit_warnings(fits: Sequence[RefitResult], level: float) -> Iterator[str]:
    accepted = [fit for fit in fits if fit.is_accepted]
    if len(accepted) < len(fits):
        yield f"{len(fits) - len(accepted)} of {len(fits)} fits failed or did not converge, and are excluded"
    for cause, count in Counter(fit.cause for fit in fits if fit.cause).most_common(3):
        yield f"{count} failed with: {cause}"
    for name, count in Counter(name for fit in accepted for name in fit.near_boundary.split()).most_common():
        yield f"{name} ended near a boundary in {count} of the fits that are used"
    if len(accepted) * (100 - level) / 200 < _MIN_TAIL_COUNT:
        yield f"{len(accepted)} fits are too few for a stable {level:g}% interval"


def _tabulate_samples(fits: Sequence[RefitResult], start: Estimates) -> pd.DataFrame:
    table = pd.DataFrame([fit.values for fit in fits], columns=start.names)
    table.index = pd.RangeIndex(1, len(fits) + 1, name="sample")
    return table.assign(
        ofv=[fit.objective for fit in fits],
        status=[fit.status for fit in fits],
        used=[fit.is_accepted for fit in fits],
        near_boundary=[fit.near_boundary for fit in fits],
        cause=[fit.cause for fit in fits],
    )


def _build_interval_section(
    model: LoadedModel, start: Estimates, samples: pd.DataFrame, level: float
) -> ResultSection:
    estimates = pd.Series(start.flatten_values(), start.names)
    values = samples.loc[samples["used"], [name for name in start.names if name in samples]]
    labels, tail_probability = collect_parameter_labels(model.problem), (100 - level) / 200
    intervals = pd.DataFrame(
        {
            "label": {name: labels.get(name, "") for name in values.columns},
            "estimate": estimates[values.columns],
            "median": values.median(),
            "se": values.std(),
            "lower": values.quantile(tail_probability),
            "upper": values.quantile(1 - tail_probability),
        }
    ).rename_axis("parameter")
    panels = [
        partial(_plot_distribution, values[name], row) for name, row in intervals.iterrows() if len(values)
    ]
    caption = f"The samples' estimates, with the original one (solid) and the {level:g}% interval (dashed)."
    text = (
        f"Lower and upper bound the central {level:g}% of {len(values)} fits. OMEGA and SIGMA are variances."
    )
    return ResultSection(
        "Intervals", text, {"intervals": intervals}, paginate_panels("distributions", caption, panels)
    )


def _plot_distribution(values: pd.Series[float], row: pd.Series[float], axes: Axes) -> None:
    axes.hist(values, bins=30, color="lightsteelblue")
    for column, style in (("estimate", "-"), ("lower", "--"), ("upper", "--")):
        axes.axvline(row[column], color="black", linestyle=style, linewidth=1)
    axes.set_xlabel(f"{row.name} {row['label']}", size=FONT_SIZE, parse_math=False)
    axes.set_ylabel("Samples", size=FONT_SIZE)
