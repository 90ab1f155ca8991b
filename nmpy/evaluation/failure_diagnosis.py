"""Diagnostics that explain why the model could not be evaluated."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import inf, isfinite, isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, Position, RunError
from nmpy.data.events import MODELLED_DURATION, MODELLED_RATE
from nmpy.engine.core.failure import SubjectFailure
from nmpy.engine.core.kernel import Status
from nmpy.engine.core.parameter_set import ParameterSet
from nmpy.engine.tasks.output_job import OutputJob
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.errors import ModelEvaluationError
from nmpy.evaluation.statement_trace import NamedValues, StatementTrace, TraceEntry
from nmpy.model.ir.nodes import While, iter_symbols
from nmpy.model.ir.phases import list_statements
from nmpy.model.kinetics.compartments import Kinetics
from nmpy.results.parameters import Estimates

_UNASSIGNED_Y = "the code assigns no Y on this record", "Give Y a value in every case, or set MDV to 1."


class _Diagnosis(NamedTuple):
    cause: str
    hint: str = ""
    entry: TraceEntry | None = None


@dataclass(frozen=True)
class _RecordContext:
    """The model on one record, at one subject's ETAs."""

    model: EngineModel
    record: int
    trace: StatementTrace
    is_predicted: bool  # it is an observation, for which the kinetics gave a finite F

    def explain_variable(self, name: str, cause: str) -> _Diagnosis:
        entry = self.trace.find_last_assignment(name)
        if entry is None:
            return _Diagnosis(cause, f"The code does not assign {name} on this record.")
        return _Diagnosis(cause, entry=self.trace.find_nonfinite_origin(entry))

    def build_diagnostics(self, diagnosis: _Diagnosis) -> list[Diagnostic]:
        dataset, record = self.model.dataset, self.record
        subject = (
            dataset.get_column("ID")[record]
            if "ID" in dataset.labels
            else _find_subject(self.model, record) + 1
        )
        time = "" if dataset.events is None else f", time {dataset.events.time[record]:.6g}"
        position = Position(dataset.file, int(dataset.lines[record]))
        diagnostics = [
            Diagnostic(f"subject {subject:.15g}{time}: {diagnosis.cause}", position, diagnosis.hint)
        ]
        if entry := diagnosis.entry:
            diagnostics.append(
                Diagnostic("at this statement", entry.statement.position, _format_values(entry.values))
            )
        return diagnostics


def explain_evaluation_error(model: EngineModel, error: ModelEvaluationError) -> RunError:
    """Return a RunError that names the subject, record, cause and statement of `error`."""
    failure, parameter_set = error.failure, error.parameter_set
    if failure is None or parameter_set is None:
        return RunError(Diagnostic(error.cause))
    context = _build_context(model, parameter_set, np.array(failure.etas), failure.record)
    return RunError(*context.build_diagnostics(_diagnose_failure(context, failure)))


def check_finite_variables(
    model: EngineModel,
    estimates: Estimates,
    etas: Array,
    subpopulation_numbers: NDArray[np.intp],
    variables: Mapping[str, Array],
) -> list[Diagnostic]:
    """Diagnose the first of `variables` that is not finite at an observation; other records are ignored."""
    for name, column in variables.items():
        for record in np.flatnonzero(~np.isfinite(column) & model.dataset.observed)[:1].tolist():
            subject = _find_subject(model, record)
            context = _build_context(
                model,
                model.build_parameter_set(estimates, int(subpopulation_numbers[subject])),
                etas[subject],
                record,
            )
            entry = context.trace.find_last_assignment(name)
            origin = context.trace.find_nonfinite_origin(entry) if entry and entry.is_nonfinite else None
            return context.build_diagnostics(
                _Diagnosis(f"the tabled {name} is not a finite number", entry=origin)
            )
    return []


def check_y_assigned(
    model: EngineModel,
    estimates: Estimates,
    etas: Array,
    subpopulation_numbers: NDArray[np.intp],
    zero_records: NDArray[np.intp],
) -> list[Diagnostic]:
    """Diagnose an unassigned Y on the first of `zero_records`, the records with a simulated Y of 0."""
    for record in zero_records[:1].tolist():
        subject = _find_subject(model, record)
        parameter_set = model.build_parameter_set(estimates, int(subpopulation_numbers[subject]))
        context = _build_context(model, parameter_set, etas[subject], record, icall=4)
        return (
            []
            if context.trace.find_last_assignment("Y")
            else context.build_diagnostics(_Diagnosis(*_UNASSIGNED_Y))
        )
    return []


def _find_subject(model: EngineModel, record: int) -> int:
    return int(np.searchsorted(model.dataset.starts, record, side="right")) - 1


def _build_context(
    model: EngineModel, parameter_set: ParameterSet, etas: Array, record: int, icall: int = 2
) -> _RecordContext:
    subject, code, task = _find_subject(model, record), model.problem.code, model.runner.output_tasks[0]
    slots = {name: slot for name, slot in model.layout.slots.items() if not slot.shape}
    all_etas = model.make_zero_etas()
    all_etas[subject] = etas
    task.load_job(parameter_set, all_etas, OutputJob(slots=tuple(slots.values())))
    final_values = dict(zip(slots, task.inspect_variables(subject, record), strict=True))
    known_values = dict(zip(model.layout.columns, model.data[record], strict=True))
    known_values |= _label_elements("THETA", parameter_set.estimates.theta) | _label_elements("ETA", etas)
    trace = StatementTrace(
        known_values | {"ICALL": icall, "MIXNUM": parameter_set.subpopulation}, final_values
    )
    trace.trace_block(code.mix + code.pk + code.des)
    prediction = task.get_inspected_prediction(record)
    if prediction and model.problem.kinetics:
        trace.known_values |= {"F": prediction[0], **_label_elements("A", prediction[1:])}
    trace.trace_block(code.error)
    is_predicted = bool(model.dataset.observed[record] and prediction and isfinite(prediction[0]))
    return _RecordContext(model, record, trace, is_predicted)


def _diagnose_failure(context: _RecordContext, failure: SubjectFailure) -> _Diagnosis:
    match failure.cause:
        case Status.EXITED | Status.LOOP_LIMIT_EXCEEDED | Status.INVALID_INDEX:
            return _diagnose_code_failure(context, failure)
        case Status.NOT_FINITE if context.is_predicted or context.model.problem.kinetics is None:
            return _diagnose_nonfinite_y(context)
        case Status.INVALID_VARIANCE:
            return _diagnose_invalid_variance(context)
        case Status.INVALID_LIKELIHOOD:
            hint = "A likelihood cannot be negative, and YLO and YUP must enclose a nonzero probability."
            return _Diagnosis("the likelihood is not positive", hint, context.trace.find_last_assignment("Y"))
        case Status.NO_MODE:
            cause = "the ETAs cannot be estimated, as the derivatives of Y are too large"
            return _Diagnosis(
                cause,
                "Look for a residual error that is far too small.",
                context.trace.find_last_assignment("Y"),
            )
        case Status.INVALID_REPETITION:
            hint = "RPTO is from -5 to 5, a negative one needs a base, and RPTON is from 0 to 1,000,000."
            return _Diagnosis(
                "the records cannot be repeated", hint, context.trace.find_last_assignment("RPTO")
            )
        case Status.OUT_OF_MEMORY:
            return _Diagnosis("memory has run out")
    assert context.model.problem.kinetics is not None
    return _diagnose_kinetics_failure(context, context.model.problem.kinetics, failure)


def _diagnose_code_failure(context: _RecordContext, failure: SubjectFailure) -> _Diagnosis:
    statement = list_statements(context.model.problem.code)[failure.statement_index]
    entry = next(
        (entry for entry in context.trace.entries if entry.statement is statement),
        TraceEntry(statement, "", {}),
    )
    if failure.cause is Status.EXITED:
        return _Diagnosis(f"the code reaches EXIT {failure.exit_level} {failure.exit_code}", entry=entry)
    if failure.cause is Status.INVALID_INDEX:
        read_values = {name: value for name, value in entry.values.items() if name != entry.target}
        return _Diagnosis("a subscript lies outside its array", entry=TraceEntry(statement, "", read_values))
    if isinstance(statement, While):
        return _Diagnosis("a loop does not end", entry=entry)
    return _Diagnosis("the model times (MTIME) or dose times before this record do not end")


def _diagnose_nonfinite_y(context: _RecordContext) -> _Diagnosis:
    entry = context.trace.find_last_assignment("Y")
    if entry and entry.is_nonfinite:
        hint = "Look for a division by 0, or the logarithm, root or power of a number that is not positive."
        return _Diagnosis("Y is not a finite number", hint, context.trace.find_nonfinite_origin(entry))
    hint = "Look for an initial estimate of the wrong size, or a root or power of 0."
    return _Diagnosis("the objective function or a derivative of Y is not a finite number", hint, entry)


def _diagnose_invalid_variance(context: _RecordContext) -> _Diagnosis:
    entry = context.trace.find_last_assignment("Y")
    if entry is None:
        return _Diagnosis(*_UNASSIGNED_Y)
    hint = "Y needs an EPS whose factor and SIGMA are not 0."
    if entry.values.get("Y") == 0:
        hint = "With a proportional error, a prediction of 0 (as before the first dose) needs MDV=1."
    return _Diagnosis("the residual variance is not positive", hint, entry)


def _diagnose_kinetics_failure(
    context: _RecordContext, kinetics: Kinetics, failure: SubjectFailure
) -> _Diagnosis:
    predicted = context.model.records["prediction_compartment"][context.record]
    scale = (*kinetics.compartments, kinetics.output)[predicted - 1].scale
    is_nan_scale = scale and failure.cause is Status.NOT_FINITE and isnan(context.trace.final_values[scale])
    if scale and (failure.cause is Status.INVALID_SCALE or is_nan_scale):
        cause = f"the observed amount cannot be divided by {scale} = {context.trace.final_values[scale]:.6g}"
        return context.explain_variable(scale, cause)
    if failure.cause is Status.INVALID_DOSE:
        overlap_cause = "a steady-state dose has a lag or duration of more than 10,000 intervals"
        return next(_iter_invalid_doses(context, kinetics), _Diagnosis(overlap_cause))
    return _diagnose_solver_failure(context, kinetics, failure)


def _iter_invalid_doses(context: _RecordContext, kinetics: Kinetics) -> Iterator[_Diagnosis]:
    """Check the record's dose first, then earlier doses, which may be lagged or repeated up to it."""
    model = context.model
    first = model.dataset.starts[_find_subject(model, context.record)]
    records = model.records[first : context.record + 1][::-1]
    doses = records[(records["amount"] != 0) | (records["rate"] != 0)]
    for number, rate in dict.fromkeys(zip(doses["compartment"], doses["rate"], strict=True)):
        compartment = kinetics.compartments[number - 1]
        positive_name = {MODELLED_RATE: compartment.rate, MODELLED_DURATION: compartment.duration}.get(rate)
        for name in filter(None, (compartment.bioavailability, compartment.lag, positive_name)):
            value, rule = (
                context.trace.final_values[name],
                "positive" if name == positive_name else "0 or more",
            )
            if not 0 <= value < inf or (value == 0 and name == positive_name):
                yield context.explain_variable(
                    name, f"a dose cannot be given, as {name} is {value:.6g} and must be {rule}"
                )


def _diagnose_solver_failure(
    context: _RecordContext, kinetics: Kinetics, failure: SubjectFailure
) -> _Diagnosis:
    """Report the statement that made a parameter non-finite, else an equation, else the parameter values."""
    names = [symbol.name for transfer in kinetics.transfers for symbol in iter_symbols(transfer.rate)]
    entries = [entry for entry in context.trace.entries if entry.target.startswith(("DADT(", "A_0("))]
    entries += filter(None, map(context.trace.find_last_assignment, names))
    origin = next(
        (entry for entry in map(context.trace.find_nonfinite_origin, entries) if entry.is_nonfinite), None
    )
    if origin is None and failure.cause is not Status.NO_STEADY_STATE:
        origin = context.trace.find_last_assignment(f"DADT({failure.compartment + 1})")
    cause = "the amounts or their derivatives are not finite numbers"
    hint = "Look for a volume of 0, a negative rate, or an amount that grows without bound."
    if failure.cause is Status.TOO_MANY_STEPS:
        cause = f"the differential equations cannot be solved past T = {failure.time:.6g}"
        hint = "Look for an amount that grows without bound, or a term that jumps back and forth."
    elif failure.cause is Status.CHATTERING:
        cause = f"a condition in $DES switches back and forth without end at T = {failure.time:.6g}"
        hint = (
            "Each branch drives an amount towards the other. Use a steep smooth function, such as A/(A+KM)."
        )
    elif failure.cause is Status.NO_STEADY_STATE:
        cause = "the doses lead to no steady state"
        hint = "Look for input above the capacity of elimination, or a compartment with no outflow."
    if origin is None:
        values = {name: value for entry in entries for name, value in entry.values.items()}
        values = {name: values[name] for name in names if name in values} or values
        hint += f" Here {_format_values(values)}." if values else ""
    return _Diagnosis(cause, hint, origin)


def _label_elements(name: str, values: Iterable[float]) -> dict[str, float]:
    return {f"{name}({number})": value for number, value in enumerate(values, 1)}


def _format_values(values: NamedValues) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
