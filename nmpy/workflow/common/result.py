"""The result type of workflows: sections of tables and figures, saved as one HTML page and CSV files."""

from __future__ import annotations

import base64
import html
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nmpy import __version__
from nmpy.workflow.common.output_files import NoticeCallback, save_csv, save_file
from nmpy.workflow.common.plots.figure import FigureSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ProgressCallback = Callable[[int, int], None]  # (completed count, total count)
_MAX_DISPLAYED_ROWS = 200


@dataclass(frozen=True)
class ResultSection:
    """One section of the page. `tables` is keyed by table name."""

    title: str
    text: str = ""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    figure_specs: Sequence[FigureSpec] = ()


@dataclass(frozen=True, repr=False)
class WorkflowResult:
    """The return value of a workflow. No file is written until `save` is called."""

    title: str
    page_path: Path  # where `save` writes by default
    summary: Mapping[str, str]
    notices: Sequence[str]
    sections: Sequence[ResultSection]
    csv_only_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # tables too long for the page

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        section_tables = {name: table for section in self.sections for name, table in section.tables.items()}
        return {**section_tables, **self.csv_only_tables}

    @property
    def figures(self) -> dict[str, Figure]:
        """Figures by name, rendered on first access. They are not registered with pyplot."""
        return {spec.name: spec.figure for section in self.sections for spec in section.figure_specs}

    def render_html(self) -> str:
        """Return a self-contained HTML page, with all text escaped."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        environment.filters.update(
            format_cell=format_cell, base64=lambda content: base64.b64encode(content).decode()
        )
        template = environment.get_template("page.html")
        return template.render(result=self, version=__version__, max_rows=_MAX_DISPLAYED_ROWS)

    def save(
        self, page: str | PathLike[str] | None = None, notify: NoticeCallback | None = None
    ) -> list[Path]:
        """Write the page and one CSV file per table in the same directory. Return the paths, page first."""
        path = Path(page or self.page_path)
        notify = notify or (lambda notice: warnings.warn(str(notice), stacklevel=1))
        save_file(path, self.render_html().encode(), notify)
        tables = {path.with_suffix(f".{name}.csv"): table for name, table in self.tables.items()}
        for file, table in tables.items():
            save_csv(file, table, notify)
        return [path, *tables]

    def __repr__(self) -> str:
        summary_lines = (f"{name}: {value}" for name, value in self.summary.items())
        return "\n".join([self.title, *summary_lines, *(f"Note: {notice}" for notice in self.notices)])

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox srcdoc="{html.escape(self.render_html())}" width="100%" height="700"></iframe>'
        )


def format_cell(value: object) -> str:
    """Format a float with four significant digits, or as an integer from 1000 (as for IDs). NaN gives ""."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
