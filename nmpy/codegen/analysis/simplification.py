"""A simplified form of a block for analysis. Only the routine `mu_values` is generated from it."""

from nmpy.codegen.analysis.data_flow import find_dependents
from nmpy.model.ir.nodes import Assign, Block, Expression, If, Operation, SymbolKind
from nmpy.model.ir.tree import (
    collect_cells,
    collect_targets,
    has_computed_index,
    map_blocks,
    map_expressions,
    rewrite_expression,
)


def substitute_eta_definitions(block: Block) -> Block:
    """Replace reads of variables such as ECL = ETA(1) + IOV or ECL = EXP(ETA(1)) by their definitions."""
    eta_dependents = find_dependents(block, lambda symbol: symbol.kind is SymbolKind.ETA)

    def is_eta_expression(node: Expression) -> bool:
        if isinstance(node, Operation):
            return node.name in ("+", "EXP") and all(map(is_eta_expression, node.operands))
        return node in eta_dependents

    def substitute_in_block(inner: Block, definitions: dict[Expression, Expression]) -> Block:
        substituted = []
        for statement in inner:
            if isinstance(statement, Assign):
                statement = map_expressions(
                    statement, lambda e: rewrite_expression(e, lambda n: definitions.get(n, n))
                )
            elif isinstance(statement, If):
                statement = map_blocks(
                    statement, lambda branch: substitute_in_block(branch, dict(definitions))
                )
            substituted.append(statement)
            changed = collect_targets((statement,))
            for variable, definition in list(definitions.items()):
                if variable in changed or changed & collect_cells(definition):
                    del definitions[variable]
            if (
                isinstance(statement, Assign)
                and is_eta_expression(statement.value)
                and not has_computed_index(statement.target)
            ):
                read = collect_cells(statement.value)
                if statement.target not in read and sum(s.kind is SymbolKind.ETA for s in read) > 0:
                    definitions[statement.target] = statement.value
        return tuple(substituted)

    return substitute_in_block(block, {})
