"""Notices about kinetic models that are valid but probably unintended."""

import re
from collections.abc import Iterator

from nmpy.common.errors import Diagnostic
from nmpy.model.ir.nodes import Code, Symbol, SymbolKind
from nmpy.model.ir.tree import iter_assignments
from nmpy.model.ir.usage import find_used_indices, iter_read_symbols
from nmpy.model.kinetics.compartments import Kinetics

_VOLUME = re.compile(r"V[0-9C]?")
_LAG = re.compile(r"ALAG[0-9]*")


def find_kinetics_notices(kinetics: Kinetics, code: Code) -> Iterator[Diagnostic]:
    """Yield notices for a missing scale parameter, unused lag times and missing differential equations."""
    yield from _find_missing_scale(kinetics, code)
    yield from _find_unused_lags(kinetics, code)
    yield from _find_missing_equations(kinetics, code)


def _find_missing_scale(kinetics: Kinetics, code: Code) -> Iterator[Diagnostic]:
    """Report that F is an amount although the model has a volume that $ERROR does not read."""
    observed = kinetics.default_observation
    read = {symbol.name: symbol for symbol in iter_read_symbols(code.error)}
    volumes = {
        assignment.target.name: assignment
        for assignment in iter_assignments(code.pk)
        if _VOLUME.fullmatch(assignment.target.name)
    }
    # With a $MODEL, the data's CMT often observes another compartment than the default one.
    candidates = kinetics.compartments if code.des else kinetics.compartments[observed - 1 : observed]
    if any(compartment.scale for compartment in candidates) or read.get("F") != Symbol(
        SymbolKind.RESERVED, "F"
    ):
        return
    if volumes and not volumes.keys() & read.keys():
        volume = next(name for name in (f"V{observed}", "VC", "V", *volumes) if name in volumes)
        message = f"compartment {observed} has no scale parameter, so F is an amount"
        yield Diagnostic(message, volumes[volume].position, f"For a concentration, add S{observed}={volume}.")


def _find_unused_lags(kinetics: Kinetics, code: Code) -> Iterator[Diagnostic]:
    used = {compartment.lag for compartment in kinetics.compartments}
    used |= {symbol.name for symbol in iter_read_symbols(code.record_statements)}
    for assignment in iter_assignments(code.pk):
        name = assignment.target.name
        if _LAG.fullmatch(name) and name not in used:
            used.add(name)
            hint = f"The lag of the default dose compartment is ALAG{kinetics.default_dose}."
            yield Diagnostic(f"{name} names no compartment, so it delays no dose", assignment.position, hint)


def _find_missing_equations(kinetics: Kinetics, code: Code) -> Iterator[Diagnostic]:
    equations = [assignment for assignment in iter_assignments(code.des) if assignment.target.name == "DADT"]
    defined = find_used_indices(
        (assignment.target for assignment in equations), SymbolKind.VARIABLE, "DADT", None
    )
    missing = [
        f"DADT({number})" for number in range(1, len(kinetics.compartments) + 1) if number not in defined
    ]
    if equations and missing:
        yield Diagnostic(f"$DES leaves {', '.join(missing)} at 0", equations[-1].position)
