"""The columns of a problem's tables and plots, and the text of its WRITE statements."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic
from nmpy.engine.core.layout import KernelLayout, VariableSlot
from nmpy.engine.core.predictions import RecordPredictions
from nmpy.evaluation.engine_model import EngineModel
from nmpy.evaluation.failure_diagnosis import check_finite_variables, explain_evaluation_error
from nmpy.evaluation.predictor import Predictor, WriteOutput
from nmpy.model.ir.nodes import Code, Number, Symbol, Write
from nmpy.model.ir.phases import find_copying_statement_indices, list_statements
from nmpy.model.methods import Method
from nmpy.model.steps import Estimation, OutputItem, OutputItemKind
from nmpy.postprocessing.residual_variance import map_records_to_subjects
from nmpy.postprocessing.residuals import compute_residual_columns
from nmpy.results.estimation import EstimationResult
from nmpy.results.fortran import format_number
from nmpy.results.parameters import Estimates
from nmpy.results.subproblem import SubproblemResult

_COMACT_ZERO_ETAS = 1
_COMACT_CONDITIONAL_ETAS = 2

_FIELDS_PER_LINE = 35  # the repeat count of WRITE's formats 1 and 2
_FNLETA_MODES = 3  # the value of FNLETA at which residuals use the modes after an EM method too


def compute_table_output(
    model: EngineModel,
    items: Sequence[OutputItem],
    estimates: Estimates,
    step: Estimation | None,
    result: EstimationResult | None,
    finalized_values: Mapping[int, float],
) -> SubproblemResult:
    """Return a result with only the `columns` of `items`, `write_output`, `notices` and `finalized_values`.

    With a `result`, a model failure gives NaN and a notice, so the estimation is not lost. Without one, it
    raises ModelEvaluationError. The argument `finalized_values` comes from the previous subproblem.
    """
    problem, dataset = model.problem, model.dataset
    has_writes = any(isinstance(statement, Write) for statement in list_statements(problem.code))
    if not items and not has_writes:
        return SubproblemResult(0)
    individuals = result.individuals if result else None
    etas = individuals.etas if individuals else model.make_zero_etas()
    modes = etas if individuals is None or individuals.modes is None else individuals.modes
    subpopulation_numbers = np.full(len(etas), model.subpopulations[0])
    if result and result.subpopulations:
        subpopulation_numbers += np.argmax(
            [subpopulation.probabilities for subpopulation in result.subpopulations], axis=0
        )
    predictor = Predictor(model, estimates, subpopulation_numbers, lenient=result is not None)
    residuals = [item.name for item in items if item.kind is OutputItemKind.RESIDUAL]
    columns = compute_residual_columns(
        residuals,
        dataset,
        estimates,
        modes if step and step.fnleta == _FNLETA_MODES else etas,
        step,
        problem.residual_options,
        predictor.predict_records,
        predictor.predict_sample,
        individuals.objectives if individuals else None,
    )
    is_conditional = modes.any() or bool(
        individuals and step and (step.method is not Method.FO or step.posthoc)
    )
    predictions, write_output = _run_copying_passes(
        model, items, predictor, modes if is_conditional else None
    )
    final_output, finalized_values = predictor.run_finalization_block(finalized_values)
    columns |= build_item_columns(model, items, modes, predictions)
    notices: tuple[Diagnostic, ...] = ()
    if errors := predictor.evaluation_errors:
        message = (
            f"tables have NaN for {len(errors)} subjects, for whom the model fails at some ETAs; the first:"
        )
        notices = (
            Diagnostic(message),
            *explain_evaluation_error(model, errors[min(errors)]).diagnostics,
        )
    elif model.replicate[0] <= 1:
        notices = (
            *check_finite_variables(model, estimates, modes, subpopulation_numbers, predictions.variables),
            *_warn_of_des_columns(model.layout, items),
        )
    return SubproblemResult(
        0,
        columns=columns,
        write_output=format_write_output(problem.code, write_output + final_output),
        notices=notices,
        finalized_values=finalized_values,
    )


def _run_copying_passes(
    model: EngineModel, items: Sequence[OutputItem], predictor: Predictor, etas: Array | None
) -> tuple[RecordPredictions, WriteOutput]:
    """The pass with COMACT=1, then with COMACT=2 if there are conditional `etas`."""
    layout, code = model.layout, model.problem.code
    table_slots = find_variable_slots(layout, items)
    saved_slots = {
        repr(symbol): _locate_symbol(layout, symbol)
        for symbol in code.saved_variables
        if symbol.name in layout.slots
    }
    run_pass = partial(
        predictor.run_copying_pass, slots=table_slots | saved_slots, saved_slots=tuple(saved_slots.values())
    )
    copying_indices = find_copying_statement_indices(code)
    predictions, write_output = None, []
    if etas is None or copying_indices or saved_slots or _find_des_columns(layout, items):
        predictions = run_pass(model.make_zero_etas(), comact=_COMACT_ZERO_ETAS)
        write_output = [
            entry for entry in predictor.write_output if etas is None or entry[0] in copying_indices
        ]
    if etas is not None:
        predictions = run_pass(etas, comact=_COMACT_CONDITIONAL_ETAS, previous=predictions)
        write_output += predictor.write_output
    assert predictions is not None
    # A simulation step has already written the initialization output.
    header = [] if model.replicate[0] else predictor.initial_write_output
    variables = {key: predictions.variables[key] for key in table_slots}
    return replace(predictions, variables=variables), header + write_output


def _find_des_columns(layout: KernelLayout, items: Sequence[OutputItem]) -> list[str]:
    des_slots = set(layout.des_slots)
    slots = find_variable_slots(layout, items)
    return [key for key, slot in slots.items() if slot in des_slots]


def _warn_of_des_columns(layout: KernelLayout, items: Sequence[OutputItem]) -> Iterator[Diagnostic]:
    if keys := _find_des_columns(layout, items):
        message = f"$DES computes {', '.join(keys)} only when time advances; other records show old values"
        yield Diagnostic(message, hint="NONMEM does the same. Compute the value in $ERROR for every record.")


def _locate_symbol(layout: KernelLayout, symbol: Symbol) -> VariableSlot:
    indices = [int(index.value) for index in symbol.indices if isinstance(index, Number)]
    return _locate_element(layout, symbol.name, indices)


def _locate_element(layout: KernelLayout, name: str, indices: Sequence[int]) -> VariableSlot:
    base_slot = layout.slots[name]
    offset = np.ravel_multi_index([index - 1 for index in indices], base_slot.shape) if indices else 0
    return VariableSlot(base_slot.is_dual, base_slot.index + int(offset))


def compute_mu_values(model: EngineModel, estimates: Estimates) -> Array:
    """Return MU_n on each subject's first record, shape (subjects, ETAs); zero if the code has no MU_n."""
    values, slots = model.make_zero_etas(), model.layout.slots
    eta_indices = {f"MU_{eta + 1}": eta for eta in range(values.shape[1]) if f"MU_{eta + 1}" in slots}
    predictor = Predictor(model, estimates, np.full(len(values), model.subpopulations[0]), lenient=True)
    variables = predictor.run_copying_pass(
        values, {name: slots[name] for name in eta_indices}, _COMACT_ZERO_ETAS
    ).variables
    for name, eta in eta_indices.items():
        values[:, eta] = variables[name][model.dataset.starts[:-1]]
    return values


def find_variable_slots(layout: KernelLayout, items: Iterable[OutputItem]) -> dict[str, VariableSlot]:
    """Return the slot of each code variable in `items`, by item key."""
    variables = (item for item in items if item.kind is OutputItemKind.VARIABLE)
    return {item.key: _locate_element(layout, item.name, item.indices) for item in variables}


def build_item_columns(
    model: EngineModel, items: Iterable[OutputItem], etas: Array, predictions: RecordPredictions
) -> dict[str, Array]:
    """Return one value per record for all `items` except residuals, by item key."""
    columns = dict(predictions.variables)
    for item in items:
        if item.kind is OutputItemKind.DATA:
            columns[item.key] = model.dataset.get_column(item.name)
        elif item.kind is OutputItemKind.ETA:
            columns[item.key] = etas[map_records_to_subjects(model.dataset), item.indices[0] - 1]
        elif item.kind is OutputItemKind.DERIVATIVE:
            derivatives = predictions.g if item.name == "G" else predictions.h
            columns[item.key] = derivatives[:, item.indices[0] - 1]
    return columns


def format_write_output(code: Code, write_output: WriteOutput) -> dict[str, str]:
    """Return the text of the executed WRITE statements, by file name."""
    statements = list_statements(code)
    lines = defaultdict(list)
    for index, values in write_output:
        statement = statements[index]
        assert isinstance(statement, Write)
        lines[statement.file].append(_format_write(statement, iter(values)) + "\n")
    return {file: "".join(text) for file, text in lines.items()}


def _format_write(statement: Write, values: Iterator[float]) -> str:
    items = [item if isinstance(item, str) else next(values) for item in statement.items]
    if not (descriptor := statement.edit_descriptor):
        return " " + " ".join(item if isinstance(item, str) else f"{item:24.16E}" for item in items)
    fields = [item if isinstance(item, str) else format_number(item, descriptor) for item in items]
    starts = range(0, len(fields), _FIELDS_PER_LINE)
    return "\n".join("".join(fields[start : start + _FIELDS_PER_LINE]) for start in starts)
