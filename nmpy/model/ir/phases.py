"""The blocks of code that run only at the start or end of a problem, or in a copying pass."""

from collections.abc import Iterable

from nmpy.model.ir.nodes import Assign, Code, Statement, iter_statements
from nmpy.model.ir.reachability import ESTIMATION_CALLS, PHASE_CALLS, find_copying_statements, trace_calls

INITIALISATION_CALL = 1
FINALISATION_CALL = 3


def list_statements(code: Code) -> list[Statement]:
    """Return all statements, in the order of KernelFrame.statement_index."""
    return list(iter_statements(code.all_statements))


def find_phases(code: Code) -> set[int]:
    """Return those of the ICALL values 0, 1 and 3 that have phase-specific statements."""
    return {phase for phase in PHASE_CALLS if find_phase_statement_indices(code, phase)}


def find_phase_statement_indices(code: Code, phase: int) -> set[int]:
    """Return the indices of the statements that run at ICALL=`phase`, but not at every ICALL from 0 to 3."""
    traced = (pair for block in (code.pk, code.error) for pair in trace_calls(block))
    return _find_statement_indices(
        code, (statement for statement, calls in traced if phase in calls and not calls >= ESTIMATION_CALLS)
    )


def find_copying_statement_indices(code: Code) -> set[int]:
    """Return the indices of the statements that run only with a positive COMACT."""
    return _find_statement_indices(
        code, (statement for block in code.record_blocks for statement in find_copying_statements(block))
    )


def find_phase_variable_names(code: Code) -> set[str]:
    """Return the names of the variables that are assigned only at ICALL 0, 1 or 3."""
    traced = (pair for block in code.record_blocks for pair in trace_calls(block))
    targets = [(statement.target.name, calls) for statement, calls in traced if isinstance(statement, Assign)]
    return {name for name, _ in targets} - {name for name, calls in targets if not calls <= PHASE_CALLS}


def _find_statement_indices(code: Code, selected: Iterable[Statement]) -> set[int]:
    identities = set(map(id, selected))
    return {index for index, statement in enumerate(list_statements(code)) if id(statement) in identities}
