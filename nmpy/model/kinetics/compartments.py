"""The compartments of a model and their $PK parameters, independent of the ADVAN."""

from dataclasses import dataclass
from enum import IntEnum

from nmpy.model.ir.nodes import Expression


@dataclass(frozen=True)
class Compartment:
    """The optional fields name the $PK variables, in the spelling that the code uses (S2 or SC)."""

    name: str
    initially_on: bool = True
    may_turn_off: bool = True
    may_be_dosed: bool = True
    scale: str | None = None
    bioavailability: str | None = None
    rate: str | None = None
    duration: str | None = None
    lag: str | None = None


@dataclass(frozen=True)
class Transfer:
    """A first-order transfer. Compartment numbers are 1-based; `target` 0 is elimination."""

    source: int
    target: int
    rate: Expression  # in $PK variables, with the TRANS applied


class PkCalls(IntEnum):
    """When $PK runs, by its value of CALLFL."""

    EVERY_EVENT_AND_DOSE_TIME = -2
    EVERY_EVENT = -1
    NEW_TIME = 0
    ONCE_PER_SUBJECT = 1


class ErrorCalls(IntEnum):
    """When $ERROR runs, by its value of CALLFL."""

    EVERY_EVENT = -1
    OBSERVATIONS = 0
    ONCE_PER_SUBJECT = 1


@dataclass(frozen=True)
class Kinetics:
    """The compartment system of a PREDPP model. Compartment numbers are 1-based."""

    advan: int
    compartments: tuple[Compartment, ...]  # without the output compartment
    output: Compartment  # numbered after the others; its bioavailability is the output fraction
    default_dose: int
    default_observation: int
    transfers: tuple[Transfer, ...] = ()  # empty when $DES defines the system
    time_scale: str | None = None  # XSCALE or TSCALE
    relative_tolerance: float = 1e-6
    absolute_tolerance: float = 1e-12
    pk_calls: PkCalls = PkCalls.EVERY_EVENT
    error_calls: ErrorCalls = ErrorCalls.EVERY_EVENT
