"""The full Fortran formats of a table's LFORMAT and RFORMAT options."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nmpy.common.arrays import Array
from nmpy.results.fortran import CHUNK_ROWS, EditDescriptor, join_characters, parse_descriptor

FormatItem = str | EditDescriptor  # literal text or a field; the kind of a label's field is A

_MAX_ITEMS = 100_000
_TOKEN = re.compile(
    r"""[\s,]*(?: (?P<text>'[^']*'|"[^"]*") | (?P<scale>\d)P | (?P<count>\d{0,4})\s*
    (?: (?P<mark>[()/X]) | A(?P<label>\d{0,2}) | (?P<number>(?:ES|[DEFGI])[1-9]\d?(?:\.\d\d?(?:E\d)?)?) ))""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class RecordFormat:
    """A Fortran format with its repeat counts expanded."""

    items: tuple[FormatItem, ...]
    reversion: int  # the index in `items` at which Fortran restarts, on a new line, while values remain

    def format_labels(self, names: Sequence[str]) -> str:
        """Return the label line for `names`, without a final newline."""
        remaining = iter(names)
        texts = [
            item if isinstance(item, str) else _format_label(next(remaining), item.width)
            for item in self._iter_items(len(names))
        ]
        return "".join(texts).rstrip(" ")

    def format_rows(self, columns: Sequence[Array]) -> Iterator[bytes]:
        """Yield the lines for `columns` of equal length, in chunks of CHUNK_ROWS rows."""
        items = list(self._iter_items(len(columns)))
        for start in range(0, len(columns[0]), CHUNK_ROWS):
            remaining = (column[start : start + CHUNK_ROWS] for column in columns)
            yield join_characters(
                [item if isinstance(item, str) else item.format_array(next(remaining)) for item in items]
            )

    def _iter_items(self, field_count: int) -> Iterator[FormatItem]:
        items, scale = self.items, 0
        while True:
            for item in items:
                if isinstance(item, str):
                    yield item
                elif item.kind == "P":
                    scale = item.scale  # applies to all later fields, F included
                elif not field_count:
                    return
                else:
                    field_count -= 1
                    yield replace(item, scale=item.scale or scale)
            if not field_count:
                return
            items = ("\n", *self.items[self.reversion :])


def _format_label(name: str, width: int) -> str:
    """Pad `name` to 20 characters, as NONMEM does, then truncate or right-justify it to `width`."""
    return name.ljust(20)[: width or 20].rjust(width)


def parse_record_format(text: str, *, for_labels: bool) -> RecordFormat:
    """Parse a format such as (F8.0,4(',',1PE12.5)). Raises ValueError if it is invalid."""
    items: list[FormatItem] = []
    groups: list[tuple[int, int]] = []  # the start index and repeat count of each open group
    reversion, offset, text = 0, 0, text.strip()
    while (token := _TOKEN.match(text, offset)) and (groups or (offset == 0 and token["mark"] == "(")):
        offset, count = token.end(), int(token["count"] or 1)
        if token["mark"] == "(":
            groups.append((len(items), count))
            continue
        if token["mark"] == ")":
            start, count = groups.pop()
            reversion = start if len(groups) == 1 else reversion
        else:
            start = len(items)
            items.append(_parse_item(token))
        if start + (len(items) - start) * count > _MAX_ITEMS:
            raise ValueError(f"{text} has more than {_MAX_ITEMS} fields")
        items[start:] *= count
    if groups or offset < len(text):
        raise ValueError(f"{text} is not a Fortran format: syntax error at character {offset + 1}")
    kinds = [
        {item.kind for item in subset if isinstance(item, EditDescriptor)} - {"P"}
        for subset in (items, items[reversion:])
    ]
    if not kinds[1] or any((kind == "A") != for_labels for kind in kinds[0]):
        raise ValueError(f"{text} must have fields, all of them for {'labels' if for_labels else 'numbers'}")
    return RecordFormat(tuple(items), reversion)


def _parse_item(token: re.Match[str]) -> FormatItem:
    if token["text"]:
        return token["text"][1:-1]
    if token["mark"]:
        return "\n" if token["mark"] == "/" else " "
    if token["scale"]:
        return EditDescriptor("P", 0, scale=int(token["scale"]))
    return (
        parse_descriptor(token["number"])
        if token["number"]
        else EditDescriptor("A", int(token["label"] or 0))
    )
