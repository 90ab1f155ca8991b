"""$SCATTERPLOT: NONMEM's printer plots. The ordinate runs across the page and the abscissa down it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array
from nmpy.model.steps import OutputItem, ScatterplotSpec
from nmpy.output.tables import ColumnsByKey, RecordIndices
from nmpy.results.fortran import format_number

_COLUMN_COUNT, _ROW_COUNT = 100, 50
_SYMBOLS = np.array(list(" *23456789ABCDEFGHIJKLMNOPQRSTUVWXYZ$"))  # by the number of points in a cell
_MARGIN = " " * 10
_RESIDUALS = {"RES", "WRES"}  # these have a zero line by default
_OBSERVED_ONLY = {"DV", *_RESIDUALS}


@dataclass(frozen=True)
class _PlotAxis:
    low: float
    high: float
    cell_count: int
    spans_zero: bool  # whether the plotted values, not only the limits, have both signs

    @classmethod
    def build_from_values(cls, values: Array, cell_count: int) -> "_PlotAxis":
        """Pad the range by one cell at each end, then round outward to its second significant digit."""
        low, high = float(values.min()), float(values.max())
        cell_size = (high - low) / cell_count
        unit = 10.0 ** (math.floor(math.log10(high - low)) - 1)
        limits = math.floor((low - cell_size) / unit) * unit, math.ceil((high + cell_size) / unit) * unit
        return cls(*limits, cell_count, low < 0 < high)

    def locate_cells(self, values: Array) -> NDArray[np.intp]:
        """Return the cell index of each value, or -1 for a value outside the axis."""
        indices = np.floor((values - self.low) / (self.high - self.low) * self.cell_count + 0.5)
        return np.where((indices >= 0) & (indices <= self.cell_count), indices, -1).astype(np.intp)

    def compute_values(self, cells: Array) -> Array:
        return self.low + cells * ((self.high - self.low) / self.cell_count)

    def format_tick_labels(self) -> list[str]:
        ticks = self.compute_values(np.linspace(0, self.cell_count, 6))
        ticks[np.abs(ticks) < 1e-12 * (self.high - self.low)] = 0
        return [format_number(tick, "1PE10.2") for tick in ticks]


def render_scatterplots(
    plot: ScatterplotSpec, columns: ColumnsByKey, starts: RecordIndices, observed: NDArray[np.bool_]
) -> Iterator[str]:
    """Yield one listing page for each combination of the BY values of `plot`.

    `starts` holds each subject's first record index, then the record count. `observed` masks the observation
    records.
    """
    records = starts[:-1] if plot.first_only else np.arange(starts[-1])
    last = min(plot.last_record or len(records), len(records))
    records = records[plot.first_record - 1 : last]
    if plot.observations_only or {plot.ordinate.key, plot.abscissa.key} & _OBSERVED_ONLY:
        records = records[observed[records]]
    for item in (plot.ordinate, plot.abscissa):
        records = records[np.abs(columns[item.key][records]) < 1e300]  # NaN and infinity cannot be plotted
    for group in _group_records(records, [columns[item.key] for item in plot.by]):
        lines = [f"1       {plot.ordinate.label} VS. {plot.abscissa.label}"]
        lines += ["+" + " " * 31 + "POINTS ARE ONLY FOR"] if plot.by else []
        for index, item in enumerate(plot.by):
            value = format_number(columns[item.key][group[0]], "1PE10.2")
            lines.append(f"+{' ' * (51 + 24 * index)}- {item.label} ={value}")
        lines.append(f"+{' ' * 99}DATA RECS.{plot.first_record:8d} THROUGH{last:8d}")
        lines += _render_plot(plot, columns[plot.ordinate.key][group], columns[plot.abscissa.key][group])
        yield "\n".join(lines) + "\n"


def _group_records(records: RecordIndices, keys: list[Array]) -> list[RecordIndices]:
    """Split `records` by the combinations of `keys`, in ascending order."""
    if not keys:
        return [records]
    records = records[np.lexsort([key[records] for key in reversed(keys)])]
    changes = np.any([np.diff(key[records]) != 0 for key in keys], axis=0)
    return np.split(records, np.flatnonzero(changes) + 1) if len(records) else []


def _render_plot(plot: ScatterplotSpec, ordinates: Array, abscissas: Array) -> list[str]:
    for item, values in ((plot.ordinate, ordinates), (plot.abscissa, abscissas)):
        if not len(values) or np.ptp(values) <= 1e-12 * np.abs(values).max() + 1e-300:
            return [f"0RANGE FOR {item.label} IS ZERO", " SCATTERPLOT OMITTED"]
    ordinate_axis, abscissa_axis = (
        _PlotAxis.build_from_values(ordinates, _COLUMN_COUNT),
        _PlotAxis.build_from_values(abscissas, _ROW_COUNT),
    )
    counts = np.zeros((_ROW_COUNT + 1, _COLUMN_COUNT + 1), np.intp)
    np.add.at(counts, (abscissa_axis.locate_cells(abscissas), ordinate_axis.locate_cells(ordinates)), 1)
    guide_mask = _compute_guide_mask(plot, ordinate_axis, abscissa_axis)
    grid = np.where(guide_mask & (counts == 0), ".", _SYMBOLS.take(counts, mode="clip"))

    top_labels = ordinate_axis.format_tick_labels()
    captions = [" ", _MARGIN, _MARGIN, f" {plot.ordinate.label:9.9}", _MARGIN, _MARGIN]
    margins = dict(zip(range(0, _ROW_COUNT + 1, 10), abscissa_axis.format_tick_labels(), strict=True))
    margins[_ROW_COUNT // 2] = f"{plot.abscissa.label:10.10}"
    ticks = _MARGIN + ".".ljust(10) * 10 + "."
    return [
        "".join(caption + label for caption, label in zip(captions, top_labels, strict=True)),
        _MARGIN + ".".ljust(20) * 5 + ".",
        ticks,
        *(
            margins.get(row, _MARGIN) + "".join(cells) + "." * (row in (10, 20, 30, 40))
            for row, cells in enumerate(grid.tolist())
        ),
        ticks,
    ]


def _compute_guide_mask(
    plot: ScatterplotSpec, ordinate_axis: _PlotAxis, abscissa_axis: _PlotAxis
) -> NDArray[np.bool_]:
    """Return the mask of the cells of the border, the zero lines and the unit line."""
    guide_mask = np.zeros(
        (_ROW_COUNT + 2, _COLUMN_COUNT + 2), bool
    )  # the extra row and column absorb index -1
    guide_mask[:, [0, _COLUMN_COUNT]] = guide_mask[[0, _ROW_COUNT], ::2] = True
    if _has_zero_line(plot.ordinate, ordinate_axis, plot.ordinate_zero):
        guide_mask[:, ordinate_axis.locate_cells(np.zeros(1))] = True
    if _has_zero_line(plot.abscissa, abscissa_axis, plot.abscissa_zero):
        guide_mask[abscissa_axis.locate_cells(np.zeros(1))] = True
    if plot.unit_line:
        rows = np.arange(_ROW_COUNT + 1)
        guide_mask[
            rows, ordinate_axis.locate_cells(abscissa_axis.compute_values(rows.astype(np.float64) + 0.5))
        ] = True
    return guide_mask[:-1, :-1]


def _has_zero_line(item: OutputItem, axis: _PlotAxis, requested: bool | None) -> bool:
    return item.key in _RESIDUALS and axis.spans_zero if requested is None else requested
