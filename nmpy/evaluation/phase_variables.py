"""Locates the variables of initialisation and finalisation blocks in a kernel's layout."""

from math import prod

from nmpy.engine.core.layout import KernelLayout, VariableSlot
from nmpy.model.ir.nodes import Code
from nmpy.model.ir.phases import find_phase_variable_names


def find_phase_variables(code: Code, layout: KernelLayout) -> list[int]:
    """Return the indices in `layout.carried_variables` of the variables assigned only at ICALL 0, 1 or 3."""
    names = find_phase_variable_names(code)
    arrays = [layout.slots[name] for name in names & layout.slots.keys()]
    slots = {
        VariableSlot(first.is_dual, first.index + offset)
        for first in arrays
        for offset in range(prod(first.shape))
    }
    return [index for index, slot in enumerate(layout.carried_variables) if slot in slots]
