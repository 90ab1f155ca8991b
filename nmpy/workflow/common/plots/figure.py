"""Lazily rendered grids of panels."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = Callable[["Axes"], object]

FONT_SIZE = 9
_ROWS_PER_PAGE = 4
_DOTS_PER_INCH = 120
# In inches. Fixed margins draw in half the time of matplotlib's layout engines.
_FIGURE_WIDTH, _LEFT_MARGIN, _RIGHT_MARGIN, _TOP_MARGIN, _BOTTOM_MARGIN = 9.0, 0.72, 0.14, 0.28, 0.5


@dataclass(frozen=True)
class FigureSpec:
    """A captioned grid of panels. `figure` and `png` are rendered on first access and cached."""

    name: str
    caption: str
    panels: Sequence[Panel]
    column_count: int = 3
    row_height: float = 2.6  # inches

    @cached_property
    def figure(self) -> Figure:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        width = _FIGURE_WIDTH / self.column_count
        height = self.row_height * math.ceil(len(self.panels) / self.column_count)
        figure = Figure(
            figsize=(width * min(self.column_count, len(self.panels)), height), dpi=_DOTS_PER_INCH
        )
        FigureCanvasAgg(figure)
        size = (width - _LEFT_MARGIN - _RIGHT_MARGIN, self.row_height - _TOP_MARGIN - _BOTTOM_MARGIN)
        for index, panel in enumerate(self.panels):
            row, column = divmod(index, self.column_count)
            corner = (column * width + _LEFT_MARGIN, height - (row + 1) * self.row_height + _BOTTOM_MARGIN)
            (left, bottom), (axes_width, axes_height) = (corner, size) / figure.get_size_inches()
            axes = figure.add_axes((left, bottom, axes_width, axes_height))
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(which="both", labelsize=FONT_SIZE - 1)
            axes.locator_params(nbins=5)
            panel(axes)
        return figure

    @cached_property
    def png(self) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH)
        return buffer.getvalue()


def paginate_panels(
    name: str, caption: str, panels: Sequence[Panel], column_count: int = 3, row_height: float = 2.6
) -> list[FigureSpec]:
    """Split `panels` into figures that each fit a printed page. No panels give an empty list."""
    panels_per_page = column_count * _ROWS_PER_PAGE
    return [
        FigureSpec(
            f"{name} ({page})" if page > 1 else name,
            caption,
            panels[offset : offset + panels_per_page],
            column_count,
            row_height,
        )
        for page, offset in enumerate(range(0, len(panels), panels_per_page), 1)
    ]
