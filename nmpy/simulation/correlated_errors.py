"""Prepares code that sets CORRL2 for simulation."""

from dataclasses import replace

from nmpy.common.errors import Diagnostic, InputError
from nmpy.model.ir.nodes import Block, Code, Draw, If, Number, Operation, Symbol, SymbolKind, iter_statements
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import iter_read_symbols

_IS_SIMULATING = Operation("==", (Symbol(SymbolKind.RESERVED, "ICALL"), Number(4)))


def insert_simeps_call(code: Code) -> Code:
    """Insert CALL SIMEPS after the last CORRL2 assignment if absent; only it draws correlated EPSs.

    Raise InputError if EPS is read before that point.
    """
    end_indices = [
        end_index for end_index, statement in enumerate(code.error, 1) if _has_corrl2_assignment((statement,))
    ]
    calls = (statement for statement in iter_statements(code.pk + code.error) if isinstance(statement, Draw))
    if not end_indices or any(call.routine == "SIMEPS" for call in calls):
        return code
    before, after = code.error[: end_indices[-1]], code.error[end_indices[-1] :]
    for statement in before:
        if any(symbol.kind is SymbolKind.EPS for symbol in iter_read_symbols((statement,))):
            hint = "Use EPS only after the block that sets CORRL2."
            message = "these correlated errors cannot be simulated"
            raise InputError(Diagnostic(message, statement.position, hint))
    return replace(code, error=(*before, If(_IS_SIMULATING, (Draw("SIMEPS"),)), *after))


def _has_corrl2_assignment(block: Block) -> bool:
    return any(assignment.target.name == "CORRL2" for assignment in iter_assignments(block))
