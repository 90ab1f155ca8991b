"""Prevents the calls with ICALL 0, 1 and 3 from changing the carried variables of $PK and $ERROR.

PREDPP runs only the initialisation and finalisation blocks at those calls, whereas a kernel runs whole
routines. Assignments whose values no later call reads stay unguarded, so that they can still be optimised.
"""

from nmpy.codegen.analysis.data_flow import DefiniteAssignment
from nmpy.model.ir.nodes import Assign, Block, If, Number, Statement, While
from nmpy.model.ir.reachability import ESTIMATION_CALLS, ICALL, PHASE_CALLS, trace_calls
from nmpy.model.ir.tree import collect_targets, make_operation, map_blocks

_IS_RECORD_CALL = make_operation(
    "OR", make_operation("==", ICALL, Number(2.0)), make_operation(">=", ICALL, Number(4.0))
)


def guard_carried_variables(pk: Block, error: Block) -> tuple[Block, Block]:
    """Return `pk` and `error`, unchanged unless they have an initialisation or finalisation block."""
    traced = [pair for block in (pk, error) for pair in trace_calls(block)]
    common_ids = {id(statement) for statement, calls in traced if calls >= ESTIMATION_CALLS}
    if all(id(statement) in common_ids for statement, calls in traced if calls & PHASE_CALLS):
        return pk, error
    carried = DefiniteAssignment(pk + error).exposed

    def guard_statement(statement: Statement) -> Statement:
        is_common = id(statement) in common_ids
        if is_common and isinstance(statement, Assign | While) and collect_targets((statement,)) & carried:
            return If(_IS_RECORD_CALL, (statement,), index=statement.index)
        return map_blocks(statement, guard_block)

    def guard_block(block: Block) -> Block:
        return tuple(map(guard_statement, block))

    return guard_block(pk), guard_block(error)
