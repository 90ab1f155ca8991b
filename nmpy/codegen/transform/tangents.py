"""Source-to-source forward differentiation of a block, for dY/dEPS and d DADT / d A."""

from collections.abc import Sequence
from dataclasses import replace

from nmpy.codegen.analysis.data_flow import find_dependents
from nmpy.codegen.names import ArrayShapes, derive_variable
from nmpy.codegen.transform.partials import compute_partials, iter_differentiable_symbols
from nmpy.model.ir.nodes import Assign, Block, Expression, Statement, Symbol, SymbolKind
from nmpy.model.ir.tree import (
    ONE,
    ZERO,
    get_cell,
    get_constant_indices,
    iter_assignments,
    map_blocks,
    multiply_terms,
    sum_terms,
)


def find_continuous_inputs(statement: Statement) -> set[Symbol]:
    """Return the cells with which the target of `statement` may vary continuously, if it is a variable."""
    if not isinstance(statement, Assign) or statement.target.kind is not SymbolKind.VARIABLE:
        return set()
    return set(map(get_cell, iter_differentiable_symbols(statement.value)))


def find_differentiable_inputs(statement: Statement) -> set[Symbol]:
    """Return `find_continuous_inputs` under NONMEM's rule that no derivative passes through COM."""
    if isinstance(statement, Assign) and _is_common_variable(statement.target):
        return set()
    return {cell for cell in find_continuous_inputs(statement) if not _is_common_variable(cell)}


def _is_common_variable(symbol: Symbol) -> bool:
    return symbol.kind is SymbolKind.VARIABLE and symbol.name == "COM"


def make_tangent_variable(variable: Symbol, seed: Symbol) -> Symbol:
    """Return the private variable that holds d `variable` / d `seed`."""
    return derive_variable(variable, f"{seed.name}{get_constant_indices(seed)[0]}")


class TangentTransform:
    """Its `block` also computes the derivative of each variable with respect to each of `seeds`."""

    def __init__(self, block: Block, seeds: Sequence[Symbol], arrays: ArrayShapes) -> None:
        inputs = {
            id(assignment): find_differentiable_inputs(assignment) for assignment in iter_assignments(block)
        }
        self._dependents = {
            seed: find_dependents(block, seed.__eq__, lambda a: inputs[id(a)]) for seed in seeds
        }
        self._active = frozenset().union(*self._dependents.values())
        assigned = dict.fromkeys(get_cell(assignment.target) for assignment in iter_assignments(block))
        zeros = tuple(
            Assign(make_tangent_variable(variable, seed), ZERO)
            for target in assigned
            for seed in self.list_seeds(target)
            for variable in arrays.iter_elements(target)
        )
        self.block = zeros + self._transform_block(block)

    def list_seeds(self, variable: Symbol) -> list[Symbol]:
        """Return the seeds with respect to which `variable` may have a nonzero derivative."""
        key = get_cell(variable)
        return [seed for seed, dependents in self._dependents.items() if key in dependents]

    def _transform_block(self, block: Block) -> Block:
        extended: list[Statement] = []
        for statement in block:
            if isinstance(statement, Assign):
                extended += self._differentiate_assignment(statement)  # these read the old target value
            extended.append(map_blocks(statement, self._transform_block))
        return tuple(extended)

    def _differentiate_assignment(self, assignment: Assign) -> list[Assign]:
        seeds = self.list_seeds(assignment.target)
        partials = (
            compute_partials(assignment.value, lambda symbol: get_cell(symbol) in self._active)
            if seeds
            else {}
        )
        return [
            replace(
                assignment,
                target=make_tangent_variable(assignment.target, seed),
                value=sum_terms(
                    multiply_terms(partial, self._get_tangent_value(symbol, seed))
                    for symbol, partial in partials.items()
                ),
            )
            for seed in seeds
        ]

    def _get_tangent_value(self, symbol: Symbol, seed: Symbol) -> Expression:
        if get_cell(symbol) not in self._dependents[seed]:
            return ZERO
        return ONE if symbol == seed else make_tangent_variable(symbol, seed)
