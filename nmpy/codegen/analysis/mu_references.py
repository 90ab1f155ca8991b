"""Finds the ETAs that enter the model only as mu + ETA, and builds the routine that computes each mu.

A variable is "pure" at a statement if THETAs and the record's data alone determine its value there.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from nmpy.codegen.analysis.data_flow import Cells, Liveness, find_dependents
from nmpy.codegen.analysis.model_properties import collect_theta_indices
from nmpy.codegen.analysis.mu_sites import MuSiteFinder
from nmpy.codegen.analysis.routines import KernelRoutines
from nmpy.codegen.analysis.simplification import substitute_eta_definitions
from nmpy.codegen.names import MU_VALUES
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Exit,
    Expression,
    If,
    Number,
    Operation,
    Return,
    Statement,
    Symbol,
    SymbolKind,
)
from nmpy.model.ir.reachability import remove_simulation_code
from nmpy.model.ir.tree import (
    ZERO,
    collect_block_reads,
    collect_cells,
    collect_reads,
    collect_targets,
    contains_statement,
    get_constant_indices,
    has_computed_index,
    iter_assignments,
    iter_block_symbols,
    make_operation,
    map_blocks,
)

_SEARCHED_ROUTINES = ("pk", "error")
_UNSET = Number(math.nan)

BranchPath = tuple[tuple[If, bool], ...]  # the enclosing IF statements, and the value of each condition


@dataclass(frozen=True)
class MuReferences:
    """`block` assigns mu for each of `etas`; `thetas` enter the model only through mu. Both are 0-based."""

    block: Block = ()
    etas: tuple[int, ...] = ()
    thetas: tuple[int, ...] = ()


@dataclass(frozen=True)
class _MuSite:
    eta: Symbol
    value: Expression
    versions: frozenset[tuple[Symbol, int]]  # assignments so far to each cell that `value` reads
    path: BranchPath


def find_mu_references(routines: KernelRoutines, theta_count: int) -> MuReferences:
    """Return the mu references. `routines` must not contain dY/dEPS, which duplicates the sites."""
    blocks = {name: remove_simulation_code(block) for name, block in routines.blocks.items()}
    blocks |= {
        name: substitute_eta_definitions(blocks[name]) for name in _SEARCHED_ROUTINES if name in blocks
    }
    routines = replace(routines, blocks=blocks).prune_blocks(routines.engine_cells)
    use_counts = Counter(
        s for block in routines.blocks.values() for s in iter_block_symbols(block) if s.kind is SymbolKind.ETA
    )
    etas = sorted(use_counts, key=lambda eta: (use_counts[eta], get_constant_indices(eta)))
    while True:
        search = _MuSearch(routines, etas)
        rest = replace(routines, blocks={**routines.blocks, **search.remainders}).prune_blocks(
            routines.engine_cells
        )
        other_reads = {symbol for block in rest.blocks.values() for symbol in collect_block_reads(block)}
        site_etas = {site.eta for site in search.sites}
        rejected = site_etas & other_reads | {
            a.eta for a, b in combinations(search.sites, 2) if _can_conflict(a, b)
        }
        if not rejected:
            break
        etas = [eta for eta in etas if eta not in rejected]
    outputs = [_make_mu_output(eta) for eta in sorted(site_etas, key=get_constant_indices)]
    initialisation = tuple(Assign(output, ZERO) for output in outputs)
    block = _insert_unset_checks(
        Liveness(initialisation + search.calculation, frozenset(outputs)).prune_block(), search.possibly_unset
    )
    thetas = collect_theta_indices(collect_block_reads(block), theta_count) - collect_theta_indices(
        other_reads, theta_count
    )
    return MuReferences(
        block, tuple(get_constant_indices(output)[0] - 1 for output in outputs), tuple(sorted(thetas))
    )


def _make_mu_output(eta: Symbol) -> Symbol:
    return Symbol(SymbolKind.VARIABLE, MU_VALUES, eta.indices)


def _insert_unset_checks(block: Block, possibly_unset: set[Symbol]) -> Block:
    """Insert EXIT before each read of an unset variable, whose value would come from a previous record."""
    checked: list[Statement] = []
    for statement in block:
        checked += [
            If(make_operation("!=", c, c), (Exit(1, 0),))
            for c in sorted(collect_reads(statement) & possibly_unset, key=repr)
        ]
        checked.append(map_blocks(statement, lambda inner: _insert_unset_checks(inner, possibly_unset)))
    return tuple(checked)


class _MuSearch:
    """`calculation` holds the pure statements and assigns each mu. `remainders` lack the sites."""

    def __init__(self, routines: KernelRoutines, etas: Sequence[Symbol]) -> None:
        self._etas = etas
        all_statements = tuple(statement for block in routines.blocks.values() for statement in block)
        self._theta_dependents = find_dependents(
            all_statements, lambda symbol: symbol.kind is SymbolKind.THETA
        )
        self._pure: Cells = frozenset()
        self._versions: Counter[Symbol] = Counter()
        self._assignment_counts = Counter(
            assignment.target for assignment in iter_assignments(all_statements)
        )
        self._has_return = False
        self.possibly_unset: set[Symbol] = set()  # pure, or else _UNSET
        self.sites: list[_MuSite] = []
        self.calculation: Block = ()
        self.remainders: dict[str, Block] = {}
        for name in _SEARCHED_ROUTINES:
            if name in routines.blocks:
                calculation, self.remainders[name] = self._visit_block(routines.blocks[name], ())
                self.calculation += calculation
                # $ERROR may run more often than $PK, and then read values from $DES or from itself.
                self._pure -= {
                    t
                    for other, block in routines.blocks.items()
                    if other != name
                    for t in collect_targets(block)
                }

    def _visit_block(self, block: Block, path: BranchPath) -> tuple[Block, Block]:
        calculation: list[Statement] = []
        remainder: list[Statement] = []
        for statement in block:
            self._has_return |= contains_statement((statement,), Return)
            if (
                isinstance(statement, Assign)
                and not self._has_return
                and not has_computed_index(statement.target)
            ):
                pure, rest = self._visit_assignment(statement, path)
            elif isinstance(statement, If) and not self._has_return and self._is_pure(statement.condition):
                pure, rest = self._visit_if(statement, path)
            else:
                self._pure -= collect_targets((statement,))
                self._versions.update(collect_targets((statement,)))
                pure, rest = (), statement
            calculation += pure
            remainder.append(rest)
        return tuple(calculation), tuple(remainder)

    def _visit_assignment(self, assignment: Assign, path: BranchPath) -> tuple[Block, Statement]:
        finder = MuSiteFinder(self._is_mu_operand, self._etas)
        rest = replace(assignment, value=finder.extract_sites(assignment.value))
        for eta, value in finder.sites:
            self.sites.append(
                _MuSite(eta, value, frozenset((c, self._versions[c]) for c in collect_cells(value)), path)
            )
        target = assignment.target
        self._versions[target] += 1
        if self._is_pure(assignment.value) and target.kind is SymbolKind.VARIABLE:
            self._pure |= {target}
            return (assignment,), rest
        self._pure -= {target}
        return tuple(Assign(_make_mu_output(eta), value) for eta, value in finder.sites), rest

    def _visit_if(self, branch: If, path: BranchPath) -> tuple[Block, Statement]:
        before = self._pure
        first_assigned = {target for target in collect_targets(branch.then) if not self._versions[target]}
        then, then_rest = self._visit_block(branch.then, (*path, (branch, True)))
        after_then, self._pure = self._pure, before
        otherwise, otherwise_rest = self._visit_block(branch.otherwise, (*path, (branch, False)))
        # Cases such as IF (SEX.EQ.0) X=1 and IF (SEX.EQ.1) X=2 are probably exhaustive.
        cases = {
            c
            for c in (after_then & first_assigned) - collect_targets(branch.otherwise)
            if self._assignment_counts[c] > 1
        }
        self.possibly_unset |= cases
        self._pure = self._pure & after_then | cases
        unset = tuple(Assign(case, _UNSET) for case in sorted(cases, key=repr))
        calculation = If(branch.condition, then, otherwise + unset)
        return (calculation,), If(branch.condition, then_rest, otherwise_rest)

    def _is_pure(self, expression: Expression) -> bool:
        return all(
            cell.kind in (SymbolKind.THETA, SymbolKind.DATA) or cell in self._pure
            for cell in collect_cells(expression)
        )

    def _is_mu_operand(self, expression: Expression) -> bool:
        return self._is_pure(expression) and not self._theta_dependents.isdisjoint(collect_cells(expression))


def _can_conflict(first: _MuSite, second: _MuSite) -> bool:
    """Whether one record may execute both sites, and they add the same ETA to different values."""
    if first.eta != second.eta or (first.value, first.versions) == (second.value, second.versions):
        return False
    if any(a is b and took_a != took_b for a, took_a in first.path for b, took_b in second.path):
        return False
    return not any(
        a == b and x != y
        for a, x in _iter_data_equalities(first.path)
        for b, y in _iter_data_equalities(second.path)
    )


def _iter_data_equalities(path: BranchPath) -> Iterator[tuple[Symbol, float]]:
    """Yield each data item whose value the conditions in `path` determine, with that value."""
    for branch, taken in path:
        match branch.condition:
            case Operation("==", (Symbol(SymbolKind.DATA) as item, Number(value))) if taken:
                yield item, value
