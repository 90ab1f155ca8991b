"""Data-flow analyses of a block: dependence, liveness and definite assignment.

They operate on cells (see `get_cell`): a scalar, an array element, or an array with a computed subscript.
"""

from collections.abc import Callable, Iterable, Mapping, Set

from nmpy.codegen.names import is_private
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Exit,
    Expression,
    If,
    Return,
    Statement,
    Symbol,
    SymbolKind,
    While,
)
from nmpy.model.ir.tree import (
    collect_cells,
    collect_reads,
    collect_targets,
    get_cell,
    has_computed_index,
    iter_assignments,
    map_blocks,
)

Cells = frozenset[Symbol]
InputFinder = Callable[[Statement], Set[Symbol]]


def find_dependents(
    block: Block, is_source: Callable[[Symbol], bool], inputs: Callable[[Assign], Set[Symbol]] = collect_reads
) -> Cells:
    """Return the source cells that assignments in `block` read, and all cells that may depend on them.

    `inputs` gives the cells that one assignment depends on. Statement order and conditions are ignored.
    """
    edges = [(get_cell(assignment.target), inputs(assignment)) for assignment in iter_assignments(block)]
    dependents = {source for _, sources in edges for source in sources if is_source(source)}
    while new := {target for target, sources in edges if not dependents.isdisjoint(sources)} - dependents:
        dependents |= new
    return frozenset(dependents)


def has_dependency(expression: Expression, sources: Set[Symbol]) -> bool:
    """Whether `expression` reads a cell in `sources`."""
    return not sources.isdisjoint(collect_cells(expression))


class Liveness:
    """Backward analysis: the statements that contribute to `outputs`, and the cells live after each.

    With `effects`, statements with side effects are needed too: EXIT, WRITE, random draws and assignments to
    data items. Statements are identified by `id`, so queries must pass the objects of `block` itself.
    """

    def __init__(
        self, block: Block, outputs: Cells, inputs: InputFinder = collect_reads, effects: bool = True
    ) -> None:
        self._outputs = outputs
        self._inputs = inputs
        self._effects = effects
        self._needed_ids: set[int] = set()
        self._live_after: dict[int, Cells] = {}
        self.block = block
        self.live_at_entry = self._compute_live_before_block(block, outputs)

    def is_needed(self, statement: Statement) -> bool:
        return id(statement) in self._needed_ids

    def get_live_after(self, statement: Statement) -> Cells:
        return self._live_after[id(statement)]

    def prune_block(self) -> Block:
        """Return `block` with only the needed statements."""

        def prune_nested(block: Block) -> Block:
            return tuple(
                map_blocks(statement, prune_nested) for statement in block if self.is_needed(statement)
            )

        return prune_nested(self.block)

    def _compute_live_before_block(self, block: Block, live: Cells) -> Cells:
        for statement in reversed(block):
            self._live_after[id(statement)] = live
            before = self._compute_live_before(statement, live)
            if before is not None:
                self._needed_ids.add(id(statement))
                live = before | self._inputs(statement)
        return live

    def _compute_live_before(self, statement: Statement, live: Cells) -> Cells | None:
        """Return the cells live before `statement`, without its own inputs; None if it is not needed."""
        match statement:
            case Assign(target) if target.kind is SymbolKind.VARIABLE:
                if get_cell(target) not in live:
                    return None
                return live if has_computed_index(target) else live - {target}
            case If(_, then, otherwise):
                before = self._compute_live_before_block(then, live) | self._compute_live_before_block(
                    otherwise, live
                )
                return before if any(map(self.is_needed, then + otherwise)) else None
            case While():
                return self._compute_live_before_loop(statement, live)
            case Return():
                return self._outputs
        if not self._effects:
            return None
        return frozenset() if isinstance(statement, Exit) else live

    def _compute_live_before_loop(self, loop: While, live: Cells) -> Cells | None:
        self._compute_live_before_block(loop.body, live)
        if not any(map(self.is_needed, loop.body)):
            return None
        live |= self._inputs(loop)
        while not (before := self._compute_live_before_block(loop.body, live)) <= live:
            live |= before
        return live


def compute_joint_liveness(
    routines: Mapping[str, Block],
    outputs: Mapping[str, Cells],
    inputs: InputFinder = collect_reads,
    effects: bool = True,
) -> dict[str, Liveness]:
    """Return the liveness of each of `routines`, which share variables and may run in any order."""
    shared: Cells = frozenset()
    while True:
        liveness_by_routine = {
            name: Liveness(block, outputs[name] | shared, inputs, effects) for name, block in routines.items()
        }
        live_variables = filter_variables(
            symbol for liveness in liveness_by_routine.values() for symbol in liveness.live_at_entry
        )
        if live_variables <= shared:
            return liveness_by_routine
        shared |= live_variables


def filter_variables(symbols: Iterable[Symbol]) -> Cells:
    return frozenset(symbol for symbol in symbols if symbol.kind is SymbolKind.VARIABLE)


class DefiniteAssignment:
    """Forward analysis of a block.

    `exposed` holds the variables that may be read before they are assigned, and `assigned` those that are
    assigned on every path.
    """

    def __init__(self, block: Block) -> None:
        self.exposed: set[Symbol] = set()
        self.recursive: set[Symbol] = set()  # assigned at or after an exposed read
        self._assigned_at_returns: list[Cells] = []
        # On the paths that execute no RETURN.
        self.assigned_at_end = self._visit_block(block, frozenset()) or frozenset()
        self.assigned = self.assigned_at_end.intersection(*self._assigned_at_returns)

    def _visit_block(self, block: Block, assigned: Cells) -> Cells | None:
        """Return the cells definitely assigned after `block`, or None if its end is unreachable."""
        for statement in block:
            self.exposed |= filter_variables(collect_reads(statement)) - assigned
            match statement:
                case Assign(target):
                    self.recursive |= {get_cell(target)} & self.exposed
                    assigned = assigned if has_computed_index(target) else assigned | {target}
                case If(_, then, otherwise):
                    ends = (self._visit_block(branch, assigned) for branch in (then, otherwise))
                    reached = [end for end in ends if end is not None]
                    if not reached:
                        return None
                    assigned = reached[0].intersection(*reached)
                case While(_, body):
                    self._visit_block(body, assigned)
                case Return():
                    self._assigned_at_returns.append(assigned)
                    return None
                case Exit():
                    return None
        return assigned


def find_carried_variables(des: Block) -> set[Symbol]:
    """Return the user variables whose value may persist from one call of `des` to the next."""
    return {c for c in DefiniteAssignment(des).exposed & collect_targets(des) if not is_private(c)}
