"""The notice that NONMEM's steady state differs from the true one when a dose's lag is at least II."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, Position
from nmpy.engine.core.layout import VariableSlot
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.evaluation.engine_model import EngineModel
from nmpy.results.estimation import EstimationResult
from nmpy.results.parameters import Estimates


def find_lag_slots(model: EngineModel) -> dict[str, VariableSlot]:
    """Return the ALAGn slot of each compartment that receives a steady-state dose with an interval."""
    return {name: model.layout.slots[name] for name, _ in _find_lagged_doses(model)}


def check_lags(model: EngineModel, variables: Mapping[str, Array]) -> tuple[Diagnostic, ...]:
    """Return a notice if a lag is at least II. `variables` has each of `find_lag_slots` by record."""
    dataset = model.dataset
    for name, records in _find_lagged_doses(model):
        invalid_records = records[variables[name][records] >= model.records["interval"][records]]
        if len(invalid_records):
            message = f"{name} is at least II on a steady-state dose, so results can differ from NONMEM's"
            hint = "nmpy computes the true steady state. NONMEM supports only a lag below II."
            # Equal notices are merged, so that replicates, whose records differ, give one in all.
            line = Position(dataset.file, int(dataset.lines[invalid_records[0]]))
            return (Diagnostic(message, None if model.replicate[0] else line, hint),)
    return ()


def check_estimated_lags(
    model: EngineModel, estimates: Estimates, result: EstimationResult | None
) -> tuple[Diagnostic, ...]:
    """Check the lags at zero ETAs and at those of `result`, in every subpopulation."""
    slots = find_lag_slots(model)
    if not slots:
        return ()
    for index, subpopulation in enumerate(model.subpopulations):
        parameter_set = model.build_parameter_set(estimates, subpopulation)
        for etas in (model.make_zero_etas(), *_get_reported_etas(result, index)):
            job = OutputJob.create_for_records(
                model.model_data, len(model.records), tuple(slots.values()), derivatives=False
            )
            model.runner.run_output_job_past_failures(parameter_set, np.ascontiguousarray(etas), job)
            if notices := check_lags(model, dict(zip(slots, job.variables.T, strict=True))):
                return notices
    return ()


def _get_reported_etas(result: EstimationResult | None, subpopulation_index: int) -> list[Array]:
    if result is None or result.individuals is None:
        return []
    individuals = (
        result.subpopulations[subpopulation_index].individuals
        if result.subpopulations
        else result.individuals
    )
    return [etas for etas in (individuals.etas, individuals.modes) if etas is not None and etas.any()]


def _find_lagged_doses(model: EngineModel) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Yield the name of a lag parameter with the indices of the steady-state doses to which it applies."""
    kinetics, records = model.problem.kinetics, model.records
    is_periodic = (records["steady_state"] > 0) & (records["amount"] > 0)
    for number, compartment in enumerate(kinetics.compartments if kinetics else (), 1):
        indices = np.flatnonzero(is_periodic & (records["compartment"] == number))
        if compartment.lag and len(indices):
            yield compartment.lag, indices
