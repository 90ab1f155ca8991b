"""The simulation step: one new data set for each subproblem."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError
from nmpy.data.dataset import Dataset
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.engine.math.random_source import RandomSource
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.engine.tasks.simulation_job import SimulationJob
from nmpy.engine.tasks.simulation_task import SimulationTask
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.failure_diagnosis import check_finite_variables, check_y_assigned
from nmpy.evaluation.predictor import Predictor
from nmpy.evaluation.prior import draw_from_prior
from nmpy.evaluation.steady_state_lag import check_lags, find_lag_slots
from nmpy.model.ir.nodes import Assign, SymbolKind, iter_symbols
from nmpy.model.ir.phases import FINALISATION_CALL, find_phase_statement_indices, list_statements
from nmpy.model.kinetics.advans import MAMMILLARY_MODELS
from nmpy.model.problem import Problem
from nmpy.model.steps import OutputItem, OutputItemKind, Simulation
from nmpy.postprocessing.columns import build_item_columns, find_variable_slots, format_write_output
from nmpy.postprocessing.residual_variance import find_normal_records
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult
from nmpy.simulation.messages import explain_simulation_failure, find_notices

_CONTINUE_SEED = -1  # continues the random stream of the previous problem
_DOSE_ITEMS = {"AMT": "amount", "RATE": "rate", "II": "interval"}
_FIXED_EVENT_ITEMS = {"TIME", "EVID", "CMT", "PCMT", "SS", "ADDL", "CALL"}


@dataclass(frozen=True)
class SimulatedReplicate:
    """One simulated data set, with the parameters, ETAs and subpopulations that generated it."""

    model: EngineModel  # with the simulated data
    true_values: Estimates
    etas: Array
    subpopulation_numbers: NDArray[np.intp]
    predictions: RecordPredictions  # as simulated
    subproblem: SubproblemResult  # with nothing estimated or tabled yet


def simulate_replicates(
    model: EngineModel,
    step: Simulation,
    estimates: Estimates,
    seeds: Sequence[tuple[int, int]],
    items: Sequence[OutputItem],
) -> Iterator[SimulatedReplicate]:
    """Yield one replicate per subproblem. `model` is unchanged whenever the caller has control.

    `seeds` are the final seeds of the previous problem. With ONLYSIMULATION, the predictions cover `items`.
    Raise InputError for an unsupported data item or seed, and RunError if a subject fails.
    """
    problem = model.problem
    assigned_items = _find_assigned_items(problem)
    sources = _create_random_sources(step, seeds)
    generator = np.random.default_rng(sources[0].seeds[0])
    count = max(step.subproblems, 1)
    previous_values = None
    reported_notices: set[Diagnostic] = set()
    for number in range(1, count + 1):
        true_values = estimates
        if step.true_values == "PRIOR" and problem.prior:
            true_values = draw_from_prior(problem.prior, model.space, generator)
        with _preserve_data(model):
            replicate, previous_values = _simulate_replicate(
                model,
                step,
                items if step.only else (),
                (number, count),
                true_values,
                sources,
                assigned_items,
                previous_values,
            )
        notices = tuple(notice for notice in replicate.subproblem.notices if notice not in reported_notices)
        reported_notices.update(notices)
        notices += check_lags(replicate.model, replicate.predictions.variables)
        notices += _check_simulated_values(replicate, step) if number == 1 else ()
        subproblem = replace(replicate.subproblem, number=number * bool(step.subproblems), notices=notices)
        yield replace(replicate, subproblem=subproblem)
        model = model if step.rewind else replicate.model


def build_simulated_columns(replicate: SimulatedReplicate, items: Sequence[OutputItem]) -> dict[str, Array]:
    """Return the table columns of ONLYSIMULATION: simulated variables, and zero weighted residuals."""
    model, dataset = replicate.model, replicate.model.dataset
    columns = build_item_columns(model, items, replicate.etas, replicate.predictions)
    names = [item.name for item in items if item.kind is OutputItemKind.RESIDUAL]
    columns |= {name: np.zeros(len(dataset.values)) for name in names}
    if {"PRED", "RES"} & {*names}:
        predictor = Predictor(model, replicate.true_values, replicate.subpopulation_numbers)
        population_prediction = predictor.predict_records(model.make_zero_etas(), derivatives=False)
        columns["PRED"] = population_prediction.f
        columns["RES"] = np.where(
            find_normal_records(dataset, population_prediction),
            model.data[:, 0] - population_prediction.f,
            0.0,
        )
    return columns


@contextmanager
def _preserve_data(model: EngineModel) -> Iterator[None]:
    """On exit, restore the data and event records, which SimulationTask overwrites in place."""
    data, records = model.data.copy(), model.records.copy()
    try:
        yield
    finally:
        model.data[:], model.records[:] = data, records


def _simulate_replicate(
    model: EngineModel,
    step: Simulation,
    items: Sequence[OutputItem],
    replicate: tuple[int, int],
    true_values: Estimates,
    sources: Sequence[RandomSource],
    assigned_items: set[str],
    previous_values: Array | None,
) -> tuple[SimulatedReplicate, Array]:
    """Return the replicate and its final carried values. `previous_values` are those of the last one."""
    problem, layout, count = model.problem, model.layout, len(model.records)
    etas, subpopulation_numbers = model.make_zero_etas(), np.zeros(model.dataset.subject_count)
    parameter_names = _find_basic_parameters(problem)
    simulation_job = SimulationJob(
        sets_dv=step.prediction and not model.observation_type,
        sets_flagged_dv="DV" not in assigned_items,
        dose_columns={label: layout.columns.index(label) for label in assigned_items & _DOSE_ITEMS.keys()},
        basic_parameters=tuple(layout.slots[name] for name in parameter_names),
    )
    roots = (_compute_cholesky(true_values.omega), _compute_cholesky(true_values.sigma))
    task = SimulationTask(model.model_data, step, sources, roots, etas, subpopulation_numbers, simulation_job)
    slots = find_variable_slots(layout, items) | find_lag_slots(model)
    derivatives = any(item.kind is OutputItemKind.DERIVATIVE for item in items)
    job = OutputJob.create_for_records(
        model.model_data, count, tuple(slots.values()), derivatives=derivatives
    )
    carried_values = np.zeros((1, len(etas) + 1, model.model_data.carried_variable_count))
    parameter_set = replace(
        model.build_parameter_set(true_values, carried_values=carried_values), replicate=replicate
    )
    task.load_job(parameter_set, etas, replace(job, carries_values=True, runs_write_statements=True))
    if previous_values is None:
        model.runner.run_initialization_blocks(task)
    else:
        carried_values[0, 0] = previous_values
    if failure := task.process_range(0, len(etas)):
        raise explain_simulation_failure(
            model, step, task, ModelEvaluationError(failure, parameter_set), parameter_names
        )
    if step.only and (finalization_indices := find_phase_statement_indices(problem.code, FINALISATION_CALL)):
        task.run_icall_phase(FINALISATION_CALL, len(etas), finalization_indices)
    simulated = model.bind_dataset(_build_simulated_dataset(model, assigned_items | {"DV"}), replicate)
    variables = dict(zip(slots, job.variables.T, strict=True))
    predictions = RecordPredictions(job.f, job.g, job.h, job.d, job.observation_types, None, variables)
    write_output = format_write_output(problem.code, task.write_outputs)
    seeds = tuple(source.seeds for source in sources)
    notices = tuple(find_notices(model, step, task, simulation_job, predictions))
    subproblem = SubproblemResult(
        0, seeds=seeds, write_output=write_output, simulated_data=simulated.dataset, notices=notices
    )
    return SimulatedReplicate(
        simulated, true_values, etas, subpopulation_numbers.astype(np.intp), predictions, subproblem
    ), carried_values[0, -1]


def _check_simulated_values(replicate: SimulatedReplicate, step: Simulation) -> tuple[Diagnostic, ...]:
    model, predictions = replicate.model, replicate.predictions
    state = model, replicate.true_values, replicate.etas, replicate.subpopulation_numbers
    zero_records = np.flatnonzero(find_normal_records(model.dataset, predictions) & (predictions.f == 0))
    unassigned = (
        check_y_assigned(*state, zero_records) if step.prediction and not model.observation_type else []
    )
    return (*unassigned, *check_finite_variables(*state, predictions.variables))


def _create_random_sources(step: Simulation, seeds: Sequence[tuple[int, int]]) -> list[RandomSource]:
    sources = []
    for number, source in enumerate(step.sources):
        if source.seed == _CONTINUE_SEED and number >= len(seeds):
            message = f"random source {number + 1} has the seed -1, but no earlier problem used that source"
            raise InputError(Diagnostic(message, step.position))
        source_seeds = seeds[number] if source.seed == _CONTINUE_SEED else (source.seed, source.second_seed)
        sources.append(RandomSource(*source_seeds, source.uniform))
    return sources


def _find_assigned_items(problem: Problem) -> set[str]:
    labels = set()
    for statement in list_statements(problem.code):
        if isinstance(statement, Assign) and statement.target.kind is SymbolKind.DATA:
            label = statement.target.name
            if label == "ID" or (problem.kinetics and label in _FIXED_EVENT_ITEMS):
                raise InputError(
                    Diagnostic(f"simulating the item {label} is not supported", statement.position)
                )
            labels.add(label)
    return labels


def _find_basic_parameters(problem: Problem) -> list[str]:
    """The $PK variables in the rate constants of an ADVAN with fixed compartments."""
    if problem.kinetics is None or problem.kinetics.advan not in MAMMILLARY_MODELS:
        return []
    return sorted(
        {symbol.name for transfer in problem.kinetics.transfers for symbol in iter_symbols(transfer.rate)}
    )


def _build_simulated_dataset(model: EngineModel, assigned_items: set[str]) -> Dataset:
    dataset, columns = model.dataset, model.layout.columns
    values = dataset.values.copy()
    for label in assigned_items & {*dataset.labels} & {*columns}:
        values[:, dataset.labels.index(label)] = model.data[:, columns.index(label)]
    dataset = replace(dataset, values=values)
    if "MDV" in assigned_items:
        dataset = replace(dataset, observed=dataset.get_column("MDV") == 0)
    if dataset.events is not None:
        doses = {
            name: model.records[name].copy() for label, name in _DOSE_ITEMS.items() if label in assigned_items
        }
        dataset = replace(dataset, events=replace(dataset.events, **doses))
    return dataset


def _compute_cholesky(variances: Array) -> Array:
    zero_variance_mask = np.diag(variances.diagonal() == 0)
    return np.asarray(np.linalg.cholesky(variances + zero_variance_mask) - zero_variance_mask)
