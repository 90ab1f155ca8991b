"""Tables, figures and warnings of a covariate search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from nmpy.results.parameters import Estimates
from nmpy.workflow.common.plots.figure import FONT_SIZE, paginate_panels
from nmpy.workflow.common.refits import RefitResult
from nmpy.workflow.common.result import ResultSection
from nmpy.workflow.editing.covariate_effects import CovariateEffect
from nmpy.workflow.selection.scm.stepwise import SelectionStep

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OFV_TOLERANCE = 0.1
_MAX_BAR_COUNT = 12


def list_search_warnings(steps: Sequence[SelectionStep], final_fit: RefitResult) -> Iterator[str]:
    """Yield warnings about failed tests, local minima and final estimates near a boundary."""
    for number, step in enumerate(steps, 1):
        for test in step.tests:
            if not test.fit.is_accepted:
                yield f"step {number} could not test {test.effect}: {test.fit.cause or test.fit.status}"
            elif test.ofv_decrease < -_OFV_TOLERANCE:
                yield f"step {number}: the fit is worse with {test.effect}, so a search found a local minimum"
    if final_fit.near_boundary:
        yield "the chosen model has an estimate near a boundary"


def build_sections(
    steps: Sequence[SelectionStep],
    effects: Sequence[CovariateEffect],
    final_estimates: Estimates,
    base_theta_count: int,
) -> list[ResultSection]:
    """Return the sections for the steps and the selected effects, whose THETAs follow the base model's."""
    terms = [(effect, term) for effect in effects for term in effect.terms]
    effects_table = pd.DataFrame(
        [
            (
                *effect.pair,
                effect.form,
                term.statement.format(f"THETA({index + 1})"),
                final_estimates.theta[index],
            )
            for index, (effect, term) in enumerate(terms, base_theta_count)
        ],
        columns=["parameter", "covariate", "form", "code", "estimate"],
    )
    caption = (
        f"The strongest tests of each step, at most {_MAX_BAR_COUNT}. Dark: the effect added or removed."
    )
    panels = [partial(_plot_step, number, step) for number, step in enumerate(steps, 1)]
    text = "The gain is the decrease in OFV that is due to an effect."
    return [
        ResultSection(
            "Steps",
            text,
            {"steps": _tabulate_tests(steps)},
            paginate_panels("steps", caption, panels, column_count=2),
        ),
        ResultSection("Chosen effects", tables={"effects": effects_table}),
    ]


def _tabulate_tests(steps: Sequence[SelectionStep]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "step": number,
            "direction": "forward" if step.is_forward else "backward",
            "parameter": test.effect.parameter,
            "covariate": test.effect.covariate,
            "form": test.effect.form,
            "ofv": test.fit.objective,
            "gain": test.ofv_decrease,
            "df": len(test.effect.terms),
            "p": test.p_value if test.fit.is_accepted else float("nan"),
            "status": test.fit.status,
            "decision": ("added" if step.is_forward else "removed") * (test is step.selected_test),
        }
        for number, step in enumerate(steps, 1)
        for test in step.tests
    )


def _plot_step(number: int, step: SelectionStep, axes: Axes) -> None:
    tests = sorted((test for test in step.tests if test.fit.is_accepted), key=lambda test: test.rank_key)
    plotted_tests = tests[:_MAX_BAR_COUNT]
    colours = ["cornflowerblue" if test is step.selected_test else "gainsboro" for test in plotted_tests]
    axes.barh(range(len(plotted_tests)), [test.ofv_decrease for test in plotted_tests], color=colours)
    for row, test in enumerate(plotted_tests):
        axes.text(0, row, f" {test.effect}, p = {test.p_value:.2g}", size=FONT_SIZE - 1, va="center")
    axes.set(yticks=[], ylim=(_MAX_BAR_COUNT - 0.5, -0.5))
    axes.set_title(f"Step {number}, {'forward' if step.is_forward else 'backward'}", size=FONT_SIZE)
    axes.set_xlabel("Decrease in OFV due to the effect", size=FONT_SIZE)
