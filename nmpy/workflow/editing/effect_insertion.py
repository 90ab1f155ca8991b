"""Insertion of covariate effects into a control stream. All other text is preserved."""

import math
from collections import defaultdict
from collections.abc import Sequence

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.input_errors import ErrorCollector, format_spelling_hint
from nmpy.control.records import ControlRecord
from nmpy.control.stream import ProblemRecords, split_problems
from nmpy.model.ir.nodes import Assign, Block, If, Statement
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import iter_read_symbols
from nmpy.model.parameters import Theta
from nmpy.model.records.priors import PRIOR_VALUE_RECORDS
from nmpy.workflow.common.fitted_model import LoadedModel
from nmpy.workflow.editing.covariate_effects import CovariateEffect


def get_problem_records(model: LoadedModel) -> ProblemRecords:
    """Return the control records of `model.problem`."""
    return split_problems(model.path, model.stream.text, ErrorCollector())[model.problem.number - 1]


def insert_effects(model: LoadedModel, effects: Sequence[CovariateEffect]) -> str:
    """Return the control stream with `effects`. Their THETAs are appended in the order of `effects`.

    Raise InputError if the THETAs or the statements cannot be inserted safely.
    """
    problem, records = model.problem, get_problem_records(model)
    if (
        problem.msfi
        or not problem.thetas
        or (problem.prior and not records.find_records(*PRIOR_VALUE_RECORDS))
    ):
        hint = "Give the model's THETAs in $THETA, with no $MSFI, and those of a prior in $THETAP."
        raise InputError(Diagnostic("scm cannot add THETAs to this model", Position(str(model.path)), hint))
    lines = model.stream.text.split("\n")
    inserted_lines = defaultdict(list)  # keyed by the number of the preceding line
    terms = [(effect.parameter, term) for effect in effects for term in effect.terms]
    for number, (parameter, term) in enumerate(terms, len(problem.thetas) + 1):
        line_number, indent = _find_insertion_point(model, records, parameter)
        inserted_lines[line_number].append(indent + term.statement.format(f"THETA({number})"))
    end = _find_last_line(model, records.find_records("THETA"), math.inf).line
    inserted_lines[end] += [f"$THETA {_format_theta(term.theta)} ; {term.theta.label}" for _, term in terms]
    return "\n".join(
        output_line for number, line in enumerate(lines, 1) for output_line in (line, *inserted_lines[number])
    )


def _format_theta(theta: Theta) -> str:
    if theta.fixed:
        return f"{theta.initial:.10G} FIX"
    return f"({theta.lower:G}, {theta.initial:G}, {theta.upper:G})"


def _find_insertion_point(model: LoadedModel, records: ProblemRecords, parameter: str) -> tuple[int, str]:
    """Return the line number after which `parameter` has its final value, and the indentation there."""
    code = model.problem.code
    sources = [(code.pk, records.find_records("PK")), (code.error, records.find_records("ERROR", "PRED"))]
    for block, block_records in sources:
        if assignment_indices := [
            index for index, statement in enumerate(block) if _has_assignment(statement, parameter)
        ]:
            last_index = assignment_indices[-1]
            _check_scalable(block[: last_index + 1], parameter)
            start, following = (
                block[last_index].position,
                [statement.position for statement in block[last_index + 1 :]],
            )
            assert start
            next_line = next(
                (position.line for position in following if position and position.line > start.line), math.inf
            )
            indent = start.text.removesuffix(start.text.lstrip())
            return _find_last_line(model, block_records, next_line).line, indent
    variable_names = {
        statement.target.name
        for statement in iter_assignments(code.pk + code.error)
        if not statement.target.indices
    }
    cause = f"{parameter} is not a variable of $PK, $PRED or $ERROR"
    raise InputError(
        Diagnostic(cause, Position(str(model.path)), format_spelling_hint(parameter, sorted(variable_names)))
    )


def _has_assignment(statement: Statement, name: str) -> bool:
    return any(
        assignment.target.name == name and not assignment.target.indices
        for assignment in iter_assignments((statement,))
    )


def _is_always_assigned(block: Block, name: str) -> bool:
    return any(
        (isinstance(statement, Assign) and statement.target.name == name)
        or (
            isinstance(statement, If)
            and _is_always_assigned(statement.then, name)
            and _is_always_assigned(statement.otherwise, name)
        )
        for statement in block
    )


def _check_scalable(block: Block, name: str) -> None:
    """Raise InputError unless a factor after `block` applies once per record and to every use of `name`."""
    if not _is_always_assigned(block, name):
        hint = f"Write {name} = 0 before its first IF, or end that IF with ELSE."
        raise InputError(Diagnostic(f"{name} is not set on every record", block[-1].position, hint))
    for assignment in iter_assignments(block):
        if assignment.target.name != name and any(
            symbol.name == name for symbol in iter_read_symbols((assignment,))
        ):
            cause = f"{name} is used here before it has its final value, so an effect would be missed"
            raise InputError(Diagnostic(cause, assignment.position, "Move this statement down."))


def _find_last_line(model: LoadedModel, records: Sequence[ControlRecord], before: float) -> Position:
    """Return the last line of `records` above line `before` that is not empty or a comment."""
    positions = [line.position for record in records for line in record.lines if line.text.strip()]
    if included := next((position for position in positions if position.file != str(model.path)), None):
        raise InputError(Diagnostic("scm cannot edit an included file", included, "Paste it into the model."))
    return [position for position in positions if position.line < before][-1]
