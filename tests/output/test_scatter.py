import numpy as np
import pytest

from nmpy.model.steps import OutputItem, OutputItemKind, ScatterplotSpec
from nmpy.output.scatter import render_scatterplots


def make_item(name):
    return OutputItem(OutputItemKind.DATA, name, label=name)


def render_pages(columns, observed=None, **options):
    """Plot the first column against the second."""
    arrays = {name: np.array(values, float) for name, values in columns.items()}
    ordinate, abscissa = map(make_item, list(arrays)[:2])
    count = len(arrays[ordinate.key])
    observed = np.ones(count, bool) if observed is None else np.array(observed)
    return list(
        render_scatterplots(
            ScatterplotSpec(ordinate, abscissa, **options), arrays, np.array([0, count]), observed
        )
    )


def extract_grid(page):
    return [line[10:111] for line in page.splitlines()[-52:-1]]


def extract_symbols(page):
    rows = extract_grid(page)
    return {
        (row_index, column_index): symbol
        for row_index, row in enumerate(rows)
        for column_index, symbol in enumerate(row)
        if symbol not in ". "
    }


def test_axes_are_those_of_nonmem():
    # The ranges of WT and ID in the phenobarbital study, and the axes that NONMEM gives them.
    (page,) = render_pages({"WT": [0.6, 3.6], "ID": [1, 59]})
    lines = page.splitlines()
    assert lines[2].split() == ["5.00E-01", "1.14E+00", "1.78E+00", "WT", "2.42E+00", "3.06E+00", "3.70E+00"]
    assert (lines[5][:10], lines[55][:10]) == (" -1.00E+00", "  6.10E+01")
    assert extract_symbols(page) == {(2, 3): "*", (48, 97): "*"}


@pytest.mark.parametrize(("count", "symbol"), [(2, "2"), (10, "A"), (35, "Z"), (36, "$"), (500, "$")])
def test_overprints_are_counted(count, symbol):
    (page,) = render_pages({"WT": [0.6] * count + [3.6], "ID": [1] * count + [59]})
    assert extract_symbols(page)[2, 3] == symbol


def test_records_without_an_observation_or_a_finite_value_are_omitted():
    columns = {"DV": [0, 1, 2, np.nan, 3], "TIME": [0, 1, 2, 3, 4]}
    (page,) = render_pages(columns, observed=[False, True, True, True, True])
    assert len(extract_symbols(page)) == 3


def test_by_gives_a_page_for_each_value_and_a_constant_has_no_plot():
    low, high = render_pages(
        {"WT": [1, 1, 2, 3], "TIME": [0, 1, 0, 1], "ID": [7, 7, 9, 9]}, by=(make_item("ID"),)
    )
    assert "ID =  7.00E+00" in low and "0RANGE FOR WT IS ZERO" in low
    assert "ID =  9.00E+00" in high and len(extract_symbols(high)) == 2


@pytest.mark.parametrize(
    ("name", "values", "requested", "expected_dot_count"),
    [
        ("RES", [-1, 1], None, 3),
        ("RES", [0, 1], None, 2),
        ("RES", [-1, 1], False, 2),
        ("X", [-1, 1], True, 3),
    ],
)
def test_a_residual_that_changes_sign_gets_a_zero_line(name, values, requested, expected_dot_count):
    (page,) = render_pages({name: values, "TIME": [0, 1]}, ordinate_zero=requested)
    assert extract_grid(page)[24].count(".") == expected_dot_count


def test_the_unit_line_follows_equal_values():
    (page,) = render_pages({"PRED": [0, 5, 10], "CP": [0, 5, 10]}, unit_line=True)
    assert [extract_grid(page)[row].index(".", 1) for row in (12, 37)] == [25, 75]
