"""Line layouts of the listing. A 0, 1 or + in a line's first column is Fortran's carriage control."""

from collections.abc import Iterable, Iterator, Sequence

from nmpy.results.fortran import EditDescriptor

_BANNER_EDGE = "*" * 20
_BANNER_WIDTH = 80


def get_cell_format(digits: int) -> EditDescriptor:
    """Return the format of a number with `digits` significant digits and a leading space."""
    return EditDescriptor("E", digits + 7, digits - 1, scale=1)


def join_lines(lines: Iterable[str]) -> str:
    """Concatenate `lines`, each followed by a newline."""
    return "".join(f"{line}\n" for line in lines)


def indent_lines(text: object) -> list[str]:
    """Return the lines of `text`, indented past the columns in which parsers look for tags."""
    return [f"  {line}" for line in str(text).splitlines()]


def format_flag(label: str, value: object, width: int) -> str:
    """Return `label` with YES or NO for `value`, right-justified to `width` characters in total."""
    return label + ("YES" if value else "NO").rjust(width - len(label))


def wrap_cells(label: str, cells: Sequence[str], per_line: int, indent: int | None = None) -> Iterator[str]:
    """Yield `label` and `per_line` cells on each line. `indent` defaults to the length of `label`."""
    for start in range(0, max(len(cells), 1), per_line):
        yield (" " * (indent or len(label)) if start else label) + "".join(cells[start : start + per_line])


def format_banner(method: str, heading: str, tag: str = "") -> list[str]:
    """Return a page break and a box of asterisks around `method` and `heading`, which `tag` prefixes."""

    def format_box_line(text: str, prefix: str = "") -> str:
        centered = (" " * ((_BANNER_WIDTH + 2 - len(text)) // 2) + text).ljust(_BANNER_WIDTH)
        return f" {prefix.ljust(len(_BANNER_EDGE), '*')}{centered}{_BANNER_EDGE}"

    border = " " + "*" * (2 * len(_BANNER_EDGE) + _BANNER_WIDTH)
    return [
        "1",
        border,
        format_box_line(""),
        format_box_line(method.upper()),
        format_box_line(heading, tag),
        format_box_line(""),
        border,
        " ",
        "",
    ]
