"""The header row of a data file, compared with the labels of $INPUT."""

from dataclasses import dataclass

from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.control.data_spec import RESERVED_LABELS, DataSpec, InputItem
from nmpy.data.dataset import DataRequirements
from nmpy.data.records import DATE_LABELS, DataRecords

# Labels that contain a reserved label without being a version of it, as LNDV is of DV.
_DISTINCT_LABELS = RESERVED_LABELS | {"DVID"}


@dataclass(frozen=True)
class DataHeader:
    """The column names of a header row, and its source position."""

    names: list[str]  # upper case, by column
    position: Position


def find_header(records: DataRecords, preamble: list[int], spec: DataSpec) -> DataHeader | None:
    """Return the row of `preamble` with the most $INPUT labels, or None. Rows of mostly other words fail."""
    labels = _collect_labels(*records.items)
    header, best_count = None, 2
    for row in preamble:
        names = _read_names(records, row, labels, spec)
        count = len(labels.intersection(names))
        if count >= best_count and (2 * count >= len(names) or 2 * count > len(records.items)):
            header, best_count = DataHeader(names, records.table.get_position(row)), count
    return header


def check_column_order(
    header: DataHeader, items: tuple[InputItem, ...], requirements: DataRequirements
) -> None:
    """Raise InputError if the header has only $INPUT labels, and a used item is under another's label."""
    labels = _collect_labels(*items)
    pairs = list(zip(items, header.names, strict=False))
    names = [name for item, name in pairs if not item.dropped]
    if not labels.issuperset(names) or len(set(names)) < len(names):
        return  # $INPUT renames columns, so the header does not show what is intended
    if len(pairs) < len(items) and not requirements.fitted:
        return  # a simulation template may lack columns
    used = RESERVED_LABELS | requirements.code_labels | requirements.reported_labels
    for column, (item, name) in enumerate(pairs, 1):
        is_used = item.label in (DATE_LABELS if item.dropped else used)
        if is_used and name in labels and not _is_named_by(item, name):
            label = item.printed_label
            indices = [
                index
                for index, header_name in enumerate(header.names, 1)
                if header_name in _collect_labels(item)
            ]
            location = f"{label} in column {indices[0]}" if indices else f"no {label}"
            message = (
                f"$INPUT reads {label} from column {column}, but the header has {name} there and {location}"
            )
            hint = (
                "Columns are read by position, so $INPUT must list them in the header's order. "
                f"If column {column} is meant as {label}, give the item {name} another label in $INPUT."
            )
            raise InputError(Diagnostic(message, header.position, hint))


def find_misplaced_label(header: DataHeader, items: tuple[InputItem, ...]) -> list[Diagnostic]:
    """Return a notice for the first label that the header has in another column. Renaming gets none."""
    names = header.names
    for column, item in enumerate(items):
        label = item.printed_label
        if not item.dropped and label in names and not _is_intentional_rename(items, names, column):
            message = f"$INPUT reads {label} from column {column + 1}, "
            message += f"but the header has it in column {names.index(label) + 1}"
            return [Diagnostic(message, header.position, "Columns are read by position, not by name.")]
    return []


def _read_names(records: DataRecords, row: int, labels: set[str], spec: DataSpec) -> list[str]:
    names = [cell.upper().lstrip("#@") for cell in records.table.get_row(row)]
    # A lone comment character before the names is not a column, unless the records have one too.
    if names[0] in ("", "C") and len(names) > records.table.cell_counts[records.rows[0]]:
        return names[1:]
    unmarked = names[0].removeprefix((spec.ignore_character or "").upper())
    return [unmarked, *names[1:]] if names[0] not in labels and unmarked in labels else names


def _collect_labels(*items: InputItem) -> set[str]:
    return {label for item in items for label in (item.label, item.synonym) if label}


def _is_named_by(item: InputItem, name: str) -> bool:
    """Return whether `name` labels `item`, or a variant that streams swap on purpose, as DV and LNDV."""
    base, version = sorted((item.label, name), key=len)
    is_version = base in RESERVED_LABELS and base in version and version not in _DISTINCT_LABELS
    return is_version or name in _collect_labels(item)


def _is_intentional_rename(items: tuple[InputItem, ...], names: list[str], column: int) -> bool:
    """Return whether the item matches its header name, or its label's column is dropped or renamed."""
    if column >= len(names):
        return False
    item, name = items[column], names[column]
    if _is_named_by(item, name):
        return True
    index = names.index(item.printed_label)
    is_displaced = index < len(items) and (
        items[index].dropped or _collect_labels(items[index]).isdisjoint(names)
    )
    return is_displaced and (item.label in RESERVED_LABELS or name not in _collect_labels(*items))
