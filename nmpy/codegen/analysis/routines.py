"""The IR of a kernel's routines, which the transforms build and the analyses read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nmpy.codegen.analysis.data_flow import Cells, Liveness, compute_joint_liveness
from nmpy.codegen.names import DADT, JACOBIAN
from nmpy.model.ir.nodes import Block, Symbol
from nmpy.model.ir.tree import collect_targets

RoutineBlocks = Mapping[str, Block]  # keyed by field of the Kernel struct


@dataclass(frozen=True)
class OdeSystem:
    """The blocks that evaluate a model's differential equations. The default is that of a $PRED model."""

    prepare: Block = ()
    des: Block = ()
    jacobian: Block = ()
    jacobian_entries: tuple[tuple[int, int], ...] = ()  # as in KernelLayout.jacobian_pattern
    is_linear: bool = True
    switch_times: tuple[Symbol, ...] = ()  # the variables that hold KernelLayout.switch_time_indices
    switch_site_count: int = 0
    enclosure: Block = ()  # the part of `des` that computes the arguments of its locked switches


@dataclass(frozen=True)
class KernelRoutines:
    """The IR of a kernel's routines, and the cells that are read outside them."""

    blocks: RoutineBlocks
    system: OdeSystem
    eps_derivatives: Mapping[int, Symbol]  # dY/dEPS, keyed by 0-based EPS index
    engine_cells: Cells  # the variables that the engine reads
    table_cells: Cells  # all user variables except DADT

    def get_block(self, name: str) -> Block:
        """Return the block of routine `name`; empty if the kernel has no such routine."""
        return self.blocks.get(name, ())

    def collect_outputs(self, required: Cells) -> dict[str, Cells]:
        """Return, for each routine, `required` and the rates or Jacobian entries that it writes."""
        return {
            name: required | {target for target in collect_targets(block) if target.name in (DADT, JACOBIAN)}
            for name, block in self.blocks.items()
        }

    def compute_liveness(self, required: Cells) -> dict[str, Liveness]:
        return compute_joint_liveness(self.blocks, self.collect_outputs(required))

    def prune_blocks(self, required: Cells) -> "KernelRoutines":
        """Return a copy with only the statements that contribute to `required`, the rates or the Jacobian."""
        return replace(
            self,
            blocks={
                name: liveness.prune_block() for name, liveness in self.compute_liveness(required).items()
            },
        )
