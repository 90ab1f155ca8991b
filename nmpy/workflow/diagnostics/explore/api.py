"""The `explore` workflow: summaries and plots of a model's data before estimation."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmpy.common.errors import NmpyError
from nmpy.results.estimation import Status
from nmpy.results.initial_estimates import get_initial_estimates
from nmpy.workflow.common.fitted_model import LoadedModel, load_model
from nmpy.workflow.common.result import ResultSection, WorkflowResult
from nmpy.workflow.diagnostics import code_patterns
from nmpy.workflow.diagnostics.doses import DOSE_EVENTS, DoseRouting
from nmpy.workflow.diagnostics.endpoints import apply_inverse_transform
from nmpy.workflow.diagnostics.evaluation import evaluate_population
from nmpy.workflow.diagnostics.explore import plots
from nmpy.workflow.diagnostics.explore.initial_estimates import (
    NCA_MEASURES,
    compute_nca,
    fit_naive_pooled,
    select_first_dose_profiles,
)
from nmpy.workflow.diagnostics.records import AnnotatedRecords, annotate_records

_QUANTILES = {"min": 0.0, "25%": 0.25, "median": 0.5, "75%": 0.75, "max": 1.0}


def explore(
    control: str | PathLike[str],
    *,
    endpoint: str | None = None,
    dv_scale: str | None = None,
    threads: int | None = None,
) -> WorkflowResult:
    """Summarise and plot the data as the control stream reads them, and suggest initial estimates."""
    model = load_model(Path(control))
    records = annotate_records(model.problem, model.data, endpoint, dv_scale)
    rows, events = records.observations, model.data.events
    rows = apply_inverse_transform(rows[~_find_likelihood_records(model)[rows.index]], ["DV"])
    doses = records.frame[np.isin(events.evid, DOSE_EVENTS)] if events else records.frame[:0]
    nca_table = (
        _compute_primary_endpoint_nca(model, records, rows) if len(doses) and len(rows) else pd.DataFrame()
    )
    sections = [
        _build_population_section(records),
        *_build_dosing_section(records, doses),
        _build_sampling_section(records),
        ResultSection("Index plots", figure_specs=plots.build_index_figures(records, doses)),
        *(
            ResultSection(
                f"Profiles{suffix}",
                figure_specs=plots.build_profile_figures(records, group, suffix),
            )
            for suffix, group in records.group_by_endpoint(rows)
            if records.time_columns
        ),
        _build_pooled_fit_section(model, threads),
        *([_build_nca_section(nca_table)] if len(doses) else []),
    ]
    summary = {
        "Problem": model.problem.title,
        "Data": f"{Path(model.data.file).name}: {records.size_description}",
    }
    summary |= {
        f"Rows dropped by {cause}": str(count) for cause, count in model.data.dropped.items() if count
    }
    if (rows["scale"] != "linear").any():
        summary["Scale"] = records.describe_endpoints(rows, _describe_scale)
    notices = [str(notice) for notice in (*model.problem.notices, *model.data.notices)]
    csv_only_tables = {"nca_subjects": nca_table} if len(nca_table) else {}
    page_path = model.path.with_suffix(".explore.html")
    return WorkflowResult(
        f"Data of {model.path.name}", page_path, summary, notices, sections, csv_only_tables
    )


def _describe_scale(scale: str) -> str:
    if scale == "linear":
        return "that of DV"
    return f"the profiles and their analysis are transformed back from {scale}(DV)"


def _find_likelihood_records(model: LoadedModel) -> NDArray[np.bool_]:
    """Return a mask of the records, such as censored ones, where Y is a likelihood and DV is not measured."""
    problem = model.problem
    if code_patterns.find_assignments(problem.code, "F_FLAG"):
        with suppress(NmpyError):  # the pooled fit raises the same error and reports it
            columns = evaluate_population(problem, model.data, get_initial_estimates(problem), [], 1)
            return columns["is likelihood"].to_numpy()
    return np.zeros(len(model.data.values), bool)


def _summarise_quantities(quantities: Mapping[str, pd.Series]) -> pd.DataFrame:
    rows = [
        [name, values.count(), values.mean(), values.std(), *values.quantile(list(_QUANTILES.values()))]
        for name, values in quantities.items()
    ]
    return pd.DataFrame(rows, columns=["quantity", "count", "mean", "SD", *_QUANTILES])


def _build_population_section(records: AnnotatedRecords) -> ResultSection:
    if not (names := records.covariates):
        return ResultSection("Population", "The data have no covariate that varies.")
    subjects = records.known_covariates.groupby(records.frame["subject"])
    baseline = subjects.first()
    table = _summarise_quantities({name: baseline[name] for name in names})
    table["changes within"] = (subjects.nunique() > 1).sum().to_numpy()
    correlations = baseline.loc[:, baseline.nunique() > 1].corr("spearman")
    text = "Each subject's first value, and the number of subjects within whom it changes."
    text += " Missing values (-99 or MISDAT) are not counted."
    tables = {"population": table}
    if len(correlations) > 1:
        tables["correlations"] = correlations.rename_axis("covariate").reset_index()
    return ResultSection("Population", text, tables, plots.build_covariate_figures(baseline, correlations))


def _build_dosing_section(records: AnnotatedRecords, doses: pd.DataFrame) -> Iterator[ResultSection]:
    if not (events := records.data.events) or doses.empty:
        return
    table = doses[["subject", "occasion"]].assign(
        **{
            name: getattr(events, name)[doses.index]
            for name in ("time", "compartment", "amount", "additional", "interval")
        }
    )
    quantities: dict[str, pd.Series] = {}
    all_subjects = records.frame["subject"].unique()
    for compartment, group in table.groupby("compartment"):
        suffix = f", compartment {compartment}" if table["compartment"].nunique() > 1 else ""
        series = group.groupby(["subject", "occasion", "time", "interval"])["additional"].max()
        counts = (1 + series).groupby("subject").sum()
        totals = (group["amount"] * (1 + group["additional"])).groupby(group["subject"]).sum()
        quantities |= {
            f"amount on a dose record{suffix}": group["amount"],
            f"doses per subject{suffix}": counts.reindex(all_subjects, fill_value=0),
            f"total amount per subject{suffix}": totals.reindex(all_subjects, fill_value=0),
        }
    infusion_count, steady_state_count = np.count_nonzero(events.rate), np.count_nonzero(events.steady_state)
    dose_types = f"{infusion_count} are infusions and {steady_state_count} at steady state"
    text = (
        f"Of {len(doses)} dose records, {dose_types}. ADDL is counted, and simultaneous records are one dose."
    )
    yield ResultSection("Doses", text, {"doses": _summarise_quantities(quantities)})


def _build_sampling_section(records: AnnotatedRecords) -> ResultSection:
    quantities, all_subjects = {}, records.frame["subject"].unique()
    for suffix, group in records.group_by_endpoint(records.observations):
        quantities[f"observations per subject{suffix}"] = (
            group["subject"].value_counts().reindex(all_subjects, fill_value=0)
        )
        quantities |= {f"{column}{suffix}": group[column] for column in (*records.time_columns, "DV")}
    return ResultSection("Sampling", tables={"sampling": _summarise_quantities(quantities)})


def _build_pooled_fit_section(model: LoadedModel, threads: int | None) -> ResultSection:
    title, thetas = "Naive pooled fit", model.problem.thetas
    if all(theta.fixed for theta in thetas):
        return ResultSection(title, "The model has no THETA to estimate.")
    try:
        result = fit_naive_pooled(model, threads)
    except NmpyError as error:
        return ResultSection(title, f"The fit failed: {error}")
    table = pd.DataFrame(
        {
            "parameter": result.estimates.names[: len(thetas)],
            "label": [theta.label for theta in thetas],
            "initial": [theta.initial for theta in thetas],
            "pooled": result.estimates.theta,
        }
    )
    text = "OMEGA is fixed at zero. These are approximate initial values; any residual error is inflated."
    if result.termination.status is not Status.CONVERGED:
        text += f" The search did not converge ({result.termination.status.description})."
    return ResultSection(title, text, {"pooled": table})


def _compute_primary_endpoint_nca(
    model: LoadedModel, records: AnnotatedRecords, rows: pd.DataFrame
) -> pd.DataFrame:
    """Return the NCA of the endpoint that best matches a dosed drug's concentration; the first if tied."""
    kinetics, events = model.problem.kinetics, model.data.events
    assert kinetics is not None and events is not None
    routing = DoseRouting(model.problem, events)

    def rank_endpoint(group: pd.DataFrame) -> tuple[bool, bool, int]:
        prediction = group["prediction"].iloc[0]
        is_default = kinetics.default_observation in prediction.compartments
        return (
            not routing.find_source_compartments(prediction.compartments),
            not is_default,
            prediction.input_count,
        )

    rows = min((group for _, group in records.group_by_endpoint(rows)), key=rank_endpoint)
    table = compute_nca(select_first_dose_profiles(rows))
    for index, label in enumerate(records.endpoint_items, 1):
        table.insert(index, label, rows[label].iloc[0])
    return table


def _build_nca_section(nca_table: pd.DataFrame) -> ResultSection:
    title = "Non-compartmental analysis"
    if nca_table.empty:
        return ResultSection(
            title, "No subject has three declining concentrations after the first dose and before the next."
        )
    text = (
        "From the first dose of each subject with three declining concentrations before the next dose, in "
        "the units of the data. CL/F and Vz/F are imprecise if much of the AUC is extrapolated."
    )
    text += "".join(
        f" The endpoint is {name} {nca_table[name].iloc[0]:g}."
        for name in nca_table
        if name not in ("ID", "dose", *NCA_MEASURES)
    )
    return ResultSection(
        title, text, {"nca": _summarise_quantities({name: nca_table[name] for name in NCA_MEASURES})}
    )
