"""Queries for the symbols and data items that the IR reads and assigns."""

from collections.abc import Iterable, Iterator

from nmpy.data.dataset import RecordUsage
from nmpy.model.ir.nodes import (
    Assign,
    Block,
    Code,
    Number,
    Symbol,
    SymbolKind,
    iter_statements,
    iter_symbols,
)
from nmpy.model.ir.tree import iter_assignments, list_expressions
from nmpy.model.kinetics.compartments import Kinetics, PkCalls


def iter_read_symbols(block: Block) -> Iterator[Symbol]:
    """Yield every symbol that `block` reads, in source order."""
    for statement in iter_statements(block):
        for expression in list_expressions(statement):
            yield from iter_symbols(expression)


def find_used_indices(
    symbols: Iterable[Symbol], kind: SymbolKind, name: str, count: int | None
) -> frozenset[int]:
    """Return the 1-based indices of array `name` in `symbols`; all `count` if an index is computed."""
    indices = [
        symbol.indices[0]
        for symbol in symbols
        if (symbol.kind, symbol.name) == (kind, name) and symbol.indices
    ]
    constants = [int(index.value) for index in indices if isinstance(index, Number)]
    all_indices = range(1, (count or 0) + 1) if len(constants) < len(indices) else ()
    return frozenset((*constants, *all_indices))


def classify_data_reads(code: Code, kinetics: Kinetics | None) -> dict[str, RecordUsage]:
    """Return, for each data item that `code` reads, the records on which it needs a value.

    An item that simulation assigns needs none. Nor does a urine volume, because a scale of 0 is an error.
    """
    compartments = [*kinetics.compartments, kinetics.output] if kinetics else []
    scales = {
        compartment.scale
        for number, compartment in enumerate(compartments, 1)
        if kinetics and number != kinetics.default_observation
    }
    scaling = tuple(
        statement
        for statement in code.pk
        if isinstance(statement, Assign) and statement.target.name in scales
    )
    is_once_per_subject = kinetics and kinetics.pk_calls is PkCalls.ONCE_PER_SUBJECT
    parts = (
        (scaling, RecordUsage.NONE),
        (
            tuple(statement for statement in code.pk if statement not in scaling),
            RecordUsage.FIRST if is_once_per_subject else RecordUsage.ALL,
        ),
        (code.mix, RecordUsage.OBSERVATIONS),
        (code.des, RecordUsage.ALL),
        (code.error, RecordUsage.OBSERVATIONS if kinetics else RecordUsage.ALL),
    )
    record_usage: dict[str, RecordUsage] = {}
    for block, records in parts:
        for label in {symbol.name for symbol in iter_read_symbols(block) if symbol.kind is SymbolKind.DATA}:
            record_usage[label] = record_usage.get(label, RecordUsage.NONE) | records
    targets = (statement.target for statement in iter_assignments(code.pk + code.error))
    return record_usage | {
        target.name: RecordUsage.NONE for target in targets if target.kind is SymbolKind.DATA
    }
