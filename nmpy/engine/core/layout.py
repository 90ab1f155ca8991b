"""The storage layout of a kernel's variables, and the model properties found by code analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

ABSENT = -1


class VariableSlot(NamedTuple):
    """The storage location of a variable. Array elements are contiguous, in row-major order."""

    is_dual: bool  # in KernelFrame.duals if True, else in KernelFrame.scalars
    index: int  # type: ignore[assignment]  # shadows tuple.index, which is unused
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class KernelLayout:
    """The metadata of a kernel. ETA, EPS, THETA, compartment and column indices are 0-based."""

    columns: tuple[str, ...] = ("DV",)  # labels of the items in KernelFrame.data; DV is always first
    scalar_count: int = 0
    dual_count: int = 0
    # Every variable of the model code by name, except DADT. Those that the engine reads (Y, F_FLAG, MTIME,
    # A_0, P, scales, lag times, etc.) are duals, and are stored regardless of KernelFrame.is_reporting.
    slots: Mapping[str, VariableSlot] = field(default_factory=dict)
    # The dual index of dY/dEPS, for each EPS that Y depends on.
    eps_derivative_indices: Mapping[int, int] = field(default_factory=dict)

    is_linear: bool = True  # DADT is linear in A, with coefficients that are constant between events
    # The (i, j) at which d DADT(i) / d A(j) may be nonzero.
    jacobian_pattern: tuple[tuple[int, int], ...] = ()
    # Dual indices of the times at which $DES may be discontinuous, such as X in IF (T.GT.X).
    switch_time_indices: tuple[int, ...] = ()
    # If any such time is unknown in advance, `switch_time_indices` is empty and the solver locates all
    # switches.
    switch_site_count: int = 0
    switch_argument_index: int = ABSENT

    guarded_columns: tuple[int, ...] = ()  # read by statements that run only if `inputs_changed` is set
    system_varies: bool = True  # the results of `prepare` may change although `inputs_changed` is False
    des_is_read: bool = False  # $PK or $ERROR reads a $DES variable, or $DES carries one between calls
    des_slots: tuple[VariableSlot, ...] = ()  # variables or array elements that only $DES assigns
    des_reads_time: bool = False
    pk_reads_amounts: bool = False  # a $PK result that the engine requires depends on A(n)
    error_has_side_effects: bool = False  # $ERROR or $PRED must run on records without an observation too
    # Variables or array elements that a subject may read before assigning them.
    carried_variables: tuple[VariableSlot, ...] = ()
    reads_variances: bool = False  # the code reads OMEGA or SIGMA other than for table output
    nonsmooth_etas: tuple[int, ...] = ()  # may change the likelihood where their derivatives are zero

    # The ETAs for which Kernel.mu_values gives the value m to which the ETA is added, such as log(TVCL) in
    # TVCL*EXP(ETA(1)). Each enters the model only through m + ETA.
    mu_etas: tuple[int, ...] = ()
    mu_thetas: tuple[int, ...] = ()  # THETAs that enter the model only through those values
    kinetic_thetas: tuple[int, ...] = ()  # THETAs that may change the amounts in the compartments

    # The kernel also propagates the tangents of THETA, and all tangents pass through COM.
    has_theta_tangents: bool = False
    # With `has_theta_tangents`: a THETA may act through $MIX, CORRL2 or a data item, which have no tangents.
    has_untracked_theta_effects: bool = False

    def get_dual_index(self, name: str | None) -> int:
        """Return the first dual index of variable `name`, which the engine reads, or ABSENT."""
        slot = self.slots.get(name or "")
        return ABSENT if slot is None else slot.index


@dataclass(frozen=True)
class CompiledModel:
    """A loaded kernel and its layout."""

    layout: KernelLayout
    address: int  # of the Kernel struct; valid for the lifetime of the process
