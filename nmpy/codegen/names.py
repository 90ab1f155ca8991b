"""Names and symbols with a fixed meaning in the engine or in the code generator."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from nmpy.model.ir.nodes import Symbol, SymbolKind
from nmpy.model.ir.tree import has_computed_index, make_element, make_operation
from nmpy.model.kinetics.compartments import Kinetics

# Part of the name of every generated (private) variable. It is illegal in user names.
PRIVATE_MARKER = "'"

DADT = "DADT"
JACOBIAN = PRIVATE_MARKER + "jacobian"
MU_VALUES = PRIVATE_MARKER + "mu_values"

INPUTS_CHANGED = Symbol(SymbolKind.RESERVED, PRIVATE_MARKER + "inputs_changed")
REPORTING = Symbol(SymbolKind.RESERVED, PRIVATE_MARKER + "reporting")
RANDOM_VALUE = Symbol(SymbolKind.RESERVED, PRIVATE_MARKER + "random_value")  # the last result of CALL RANDOM
T = Symbol(SymbolKind.RESERVED, "T")
DOSE_ITEM_PREFIX = "DOSREC" + PRIVATE_MARKER  # followed by a data item label
Y = Symbol(SymbolKind.VARIABLE, "Y")
RPTO = Symbol(SymbolKind.VARIABLE, "RPTO")

# Reserved names that are duals, mapped to their KernelFrame fields.
RESERVED_DUALS = {"F": "prediction", "T": "time", "TSTATE": "time", "DOSTIM": "dose_time"}

ENGINE_INITIALISED = frozenset({"A_0", "A_U"})  # duals, tangents included
KINETIC_OUTPUTS = ENGINE_INITIALISED | {"A_UFLG", "MTIME", "MTDIFF", "I_SS"}
ERROR_OUTPUTS = frozenset(
    {"Y", "F_FLAG", "YLO", "YUP", "MDVRES", "DV_LOQ", "DV_LAQ", "CDF_L", "CDF_LA", "CORRL2", "RPTO", "RPTON"}
)
MIX_OUTPUTS = frozenset({"P", "NSPOP"})


def collect_compartment_parameters(kinetics: Kinetics | None) -> frozenset[str]:
    """Return the names of the scale, bioavailability, rate, duration and lag parameters."""
    compartments = (*kinetics.compartments, kinetics.output) if kinetics else ()
    names = (name for c in compartments for name in (c.scale, c.bioavailability, c.rate, c.duration, c.lag))
    return frozenset(name for name in names if name)


def is_private(symbol: Symbol) -> bool:
    return PRIVATE_MARKER in symbol.name


def derive_variable(symbol: Symbol, suffix: str) -> Symbol:
    """Return the private variable named by `suffix` that has the shape and subscripts of `symbol`."""
    return replace(symbol, name=symbol.name + PRIVATE_MARKER + suffix)


def is_amount(symbol: Symbol) -> bool:
    return symbol.kind is SymbolKind.AMOUNT


def has_input_tangents(symbol: Symbol) -> bool:
    """Whether the engine supplies `symbol` as a dual."""
    if symbol.kind is SymbolKind.RESERVED:
        return symbol.name in RESERVED_DUALS
    return symbol.kind in (SymbolKind.ETA, SymbolKind.AMOUNT) or (
        symbol.kind is SymbolKind.VARIABLE and symbol.name in ENGINE_INITIALISED
    )


@dataclass(frozen=True)
class ArrayShapes:
    """The shape of each array, and the names of the variable arrays with a computed subscript."""

    shapes: Mapping[str, tuple[int, ...]]
    computed_names: frozenset[str]

    def get_shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of `name`, or of the array that it is derived from; () for a scalar."""
        return self.shapes.get(name) or self.shapes.get(name.partition(PRIVATE_MARKER)[0], ())

    def normalise_subscripts(self, symbol: Symbol) -> Symbol:
        """Wrap constant subscripts of an array in `computed_names` in INT, so that the array is one cell."""
        is_single_cell = (
            symbol.kind is SymbolKind.VARIABLE
            and symbol.name.partition(PRIVATE_MARKER)[0] in self.computed_names
        )
        if not is_single_cell or has_computed_index(symbol):
            return symbol
        return replace(symbol, indices=tuple(make_operation("INT", index) for index in symbol.indices))

    def iter_elements(self, cell: Symbol) -> Iterator[Symbol]:
        """Yield a symbol for each scalar element of `cell`, in row-major order."""
        if cell.indices:
            yield cell
        else:
            for indices in product(*(range(1, size + 1) for size in self.get_shape(cell.name))):
                yield self.normalise_subscripts(make_element(SymbolKind.VARIABLE, cell.name, *indices))
