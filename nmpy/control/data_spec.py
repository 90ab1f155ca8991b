"""The parsed contents of $INPUT and $DATA. Labels are upper case."""

from dataclasses import dataclass, field

from nmpy.common.errors import Position

RESERVED_LABELS = frozenset(
    {"ID", "L1", "L2", "DV", "MDV", "RAW_", "MRG_", "RPT_", "REPL_", "TIME", "DATE", "DAT1", "DAT2", "DAT3"}
    | {"EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT", "PCMT", "CALL", "CONT"}
    | {"XVID1", "XVID2", "XVID3", "XVID4", "XVID5"}
)


@dataclass(frozen=True)
class InputItem:
    """One column. `CP=DV` and `DV=CP` both have the label DV and the synonym CP; L1 is a synonym of ID."""

    label: str  # empty for a bare DROP or SKIP
    synonym: str | None = None
    dropped: bool = False
    position: Position | None = field(default=None, compare=False, repr=False)
    spelling: str = field(default="", compare=False, repr=False)  # `printed_label` in the case it was written

    @property
    def printed_label(self) -> str:
        return self.synonym or self.label

    @property
    def second_label(self) -> str | None:
        """The other reserved item that the column supplies, as in ID=TIME."""
        return self.synonym if self.synonym in RESERVED_LABELS - {"L1"} else None


@dataclass(frozen=True)
class InputSpec:
    """The parsed $INPUT record."""

    items: tuple[InputItem, ...]  # in the order of the file's columns
    position: Position | None = field(default=None, compare=False, repr=False)
    has_l1_label: bool = False  # the label L1 keeps the IDs of single-subject data

    @property
    def kept_labels(self) -> set[str]:
        kept = [item for item in self.items if not item.dropped]
        return {label for item in kept for label in (item.label, item.second_label) if label}


@dataclass(frozen=True)
class RowFilter:
    """One condition of an IGNORE or ACCEPT list."""

    column: int  # index into InputSpec.items; the item may be a dropped one
    operator: str  # EQ and NE compare text; EQN NEN LT LE GT GE compare numbers
    value: str  # as written, without quotes; a valid Fortran number for the numeric operators
    written: str  # such as IGNORE=(DV.EQ.0)
    position: Position | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class TimeTranslation:
    """TRANSLATE=(TIME/24): divide by `divisor`, then round to `decimals`."""

    label: str  # TIME or II
    divisor: float
    decimals: int


@dataclass(frozen=True)
class DataSpec:
    """The parsed $DATA record."""

    file: str  # as written, without quotes: pass it to `resolve_path` with the control stream's directory
    format: str | None = None  # a Fortran format, with its parentheses
    ignore_character: str | None = None  # None when not given, which acts as #
    ignore: tuple[RowFilter, ...] = ()
    accept: tuple[RowFilter, ...] = ()  # never together with `ignore`
    null: str | None = None
    record_count: int | None = None  # RECORDS=n
    record_label: str | None = None  # RECORDS=label, as an InputItem.label
    rewind: bool = False  # without it, a later problem on the same file continues after the previous one
    checkout: bool = False
    last20: int = 50
    translations: tuple[TimeTranslation, ...] = ()
    blank_ok: bool = False
    missing_values: tuple[float, ...] = ()  # MISDAT
    replicates: int = 1  # REPL
    reused: bool = False  # no $DATA, or `$DATA *`: the previous problem's data set, as that problem left it
    position: Position | None = field(default=None, compare=False, repr=False)  # of the file name
