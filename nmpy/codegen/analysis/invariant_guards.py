"""Guards the statements that need to run only if the frame has `inputs_changed` or `is_reporting` set."""

from dataclasses import dataclass

from nmpy.codegen import names
from nmpy.codegen.analysis.hoisting import (
    find_invariant_statements,
    wrap_invariant_statements,
    wrap_table_statements,
)
from nmpy.codegen.analysis.routines import KernelRoutines, RoutineBlocks
from nmpy.model.ir.nodes import Block, Symbol, SymbolKind
from nmpy.model.ir.tree import collect_block_reads, collect_targets
from nmpy.model.kinetics.compartments import Kinetics, PkCalls

_PARAMETER_KINDS = frozenset({SymbolKind.THETA, SymbolKind.ETA, SymbolKind.OMEGA, SymbolKind.SIGMA})
_CONSTANT_RESERVED = frozenset({Symbol(SymbolKind.RESERVED, "MIXNUM"), names.REPORTING})
# Data items that change from record to record. An omission here affects only speed.
_EVENT_ITEMS = frozenset(
    {"TIME", "AMT", "RATE", "SS", "II", "ADDL", "EVID", "MDV", "CMT", "PCMT", "CALL", "CONT", "DV", "L2"}
    | {"DATE", "TAD", "TAFD", "TSLD"}
)


@dataclass(frozen=True)
class GuardedRoutines:
    """Guarded blocks, the data items whose changes set `inputs_changed`, and KernelLayout.system_varies."""

    blocks: RoutineBlocks
    guarded_labels: frozenset[str]
    system_varies: bool


def insert_guards(routines: KernelRoutines, kinetics: Kinetics | None) -> GuardedRoutines:
    """Return the blocks of `routines` with invariant and table-only statements under their guards."""
    inserter = _GuardInserter(routines, kinetics)
    inserter.guard_routine("pk")
    system_varies = inserter.guard_system()
    if kinetics and kinetics.pk_calls > PkCalls.EVERY_EVENT:
        inserter.invariant_variables.clear()  # $PK may read a changed covariate later than $ERROR
    # A column that only $ERROR reads is probably a flag; its changes must not re-execute $PK.
    inserter.guard_routine("error", may_add_columns=kinetics is None)
    return GuardedRoutines(inserter.blocks, frozenset(inserter.labels), system_varies)


class _GuardInserter:
    def __init__(self, routines: KernelRoutines, kinetics: Kinetics | None) -> None:
        liveness = routines.compute_liveness(routines.engine_cells)
        self.blocks = {
            name: block if name == "prepare" else wrap_table_statements(block, liveness[name])
            for name, block in routines.blocks.items()
        }
        self.labels: set[str] = set()
        self._routines = routines
        self.invariant_variables: set[Symbol] = set()  # of $PK; they change only with `labels`
        read_only = names.collect_compartment_parameters(kinetics) | {"MTIME"}
        self._engine_writes = {cell for cell in routines.engine_cells if cell.name not in read_only}

    def guard_routine(self, name: str, may_add_columns: bool = True) -> None:
        if block := self.blocks.get(name):
            outputs = self._routines.collect_outputs(frozenset())[name]
            pinned = self._collect_other_targets(name) | self._engine_writes | outputs
            indices = find_invariant_statements(
                block, lambda symbol: self._is_constant(symbol, may_add_columns), pinned
            )
            invariant = tuple(block[index] for index in indices)
            self._record_data_labels(invariant)
            if name == "pk":
                self.invariant_variables = collect_targets(invariant)
            self.blocks[name] = wrap_invariant_statements(block, indices)

    def guard_system(self) -> bool:
        """Return whether the system varies. If not, the engine calls `prepare` only with `inputs_changed`."""
        prepare = self.blocks.get("prepare", ())
        des = () if self._routines.system.is_linear else self._routines.get_block("des")
        inputs = (
            collect_block_reads(des)
            - (collect_targets(prepare + des) - collect_targets(self._routines.get_block("pk")))
            - {names.T}
        )
        pinned = collect_targets(self._routines.get_block("pk") + self._routines.get_block("error"))
        if len(find_invariant_statements(prepare, self._is_constant, pinned)) == len(prepare) and all(
            names.is_amount(symbol) or self._is_constant(symbol) for symbol in inputs
        ):
            self._record_data_labels(prepare + des)
            return False
        self.guard_routine("prepare")
        return True

    def _collect_other_targets(self, name: str) -> set[Symbol]:
        return {
            target
            for other, block in self.blocks.items()
            if other != name
            for target in collect_targets(block)
        }

    def _is_constant(self, symbol: Symbol, may_add_columns: bool = True) -> bool:
        if symbol.kind is SymbolKind.DATA:
            return symbol.name not in _EVENT_ITEMS if may_add_columns else symbol.name in self.labels
        return (
            symbol.kind in _PARAMETER_KINDS
            or symbol in _CONSTANT_RESERVED
            or symbol in self.invariant_variables
        )

    def _record_data_labels(self, block: Block) -> None:
        self.labels |= {
            symbol.name for symbol in collect_block_reads(block) if symbol.kind is SymbolKind.DATA
        }
