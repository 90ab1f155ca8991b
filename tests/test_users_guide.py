"""The teaching series of the NONMEM Users Guide, Part V, against its published results."""

import functools
import re
from decimal import Decimal
from pathlib import Path

import pytest
from support.example_runs import ESTIMATES, STANDARD_ERRORS, copy_example, run_example

FIGURES = Path(__file__).parents[2] / "shared" / "workshop" / "figures"
SUBJECT = "theophylline/subject"

# Chapter 11 prints only differences; its objectives come from an independent FO calculation that has them.
OBJECTIVES = {
    3: 717.203, 4: 609.134, 5: 742.051, 6: 706.862, 7: 581.283, 8: 577.595, 9: 585.198, 10: 577.715,
    SUBJECT: 8.940,
}  # fmt: skip

# THETA | OMEGA's diagonal | SIGMA, as printed. A dash marks a value that is not published.
PUBLISHED = [
    (3, ESTIMATES, ".00548 1.40 | 6.85e-6 .286 | 8.01"),
    (3, STANDARD_ERRORS, ".000486 .0784 | 2.27e-6 .0834 | 1.49"),
    (4, ESTIMATES, ".00000 .121 .00477 .918 | 1.36e-6 .0751 | 8.71"),
    (5, ESTIMATES, "| .25 .14 | .016"),
    (6, ESTIMATES, ".00000 | .057 .12 | .0196"),
    (7, ESTIMATES, "| .050 .028 | .011"),
    (8, ESTIMATES, "- - .00462 .953 1.18 | .0459 .0263 | .0110"),
    (8, STANDARD_ERRORS, "- - - - .0836 | .0225 .00708 | .00201"),
    (9, ESTIMATES, ".00000 | |"),
    (SUBJECT, ESTIMATES, "1.94 .102 32.0 | .899 |"),
    (SUBJECT, STANDARD_ERRORS, ".628 .00735 1.25 | .544 |"),
]

# Each figure's run, and the plot's index in that run's listing.
PLOTS = {
    "2.5": (SUBJECT, 0), "2.10": (3, 0), "2.11": (3, 1), "2.15": (4, 0), "2.16": (4, 1),
    "11.2": (1, 0), "11.3": (1, 1), "11.4": (2, 1), "11.5": (2, 2), "11.6": (2, 3),
    "11.7": (5, 0), "11.8": (5, 1), "11.9": (5, 3), "11.11": (6, 0), "11.12": (6, 2),
    "11.13": (7, 0), "11.14": (7, 2), "11.15": (7, 3), "11.16": (8, 3), "11.18": (9, 1),
}  # fmt: skip


@pytest.fixture(scope="module")
def get_run(tmp_path_factory):
    @functools.cache
    def run_cached(name):
        stream = name if name == SUBJECT else f"phenobarbital/run{name}"
        return run_example(copy_example(stream, tmp_path_factory.mktemp("users_guide")))

    return run_cached


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objective(get_run, name):
    assert get_run(name).read_ext_row(ESTIMATES)["OBJ"] == pytest.approx(OBJECTIVES[name], abs=0.02)
    assert "MINIMIZATION SUCCESSFUL" in get_run(name).listing


@pytest.mark.parametrize(("name", "row", "published"), PUBLISHED)
def test_estimates_and_standard_errors(get_run, name, row, published):
    """Within 1%, or one unit of the last printed digit: the guide's searches stop at three digits."""
    expected = {
        label.format(number): pytest.approx(
            float(text), rel=0.01, abs=10.0 ** Decimal(text).as_tuple().exponent
        )
        for label, part in zip(
            ("THETA{0}", "OMEGA({0},{0})", "SIGMA({0},{0})"), published.split("|"), strict=True
        )
        for number, text in enumerate(part.split(), 1)
        if text != "-"
    }
    actual = get_run(name).read_ext_row(row)
    assert {label: actual[label] for label in expected} == expected


def test_weakly_identified_intercepts_are_near_the_published_values(get_run):
    estimates, errors = get_run(8).read_ext_row(ESTIMATES), get_run(8).read_ext_row(STANDARD_ERRORS)
    for label, published in (("THETA1", 7.5e-5), ("THETA2", 0.0266)):
        assert estimates[label] == pytest.approx(published, abs=0.1 * errors[label])


def test_the_final_models_relative_standard_errors(get_run):
    estimates, errors = get_run(10).read_ext_row(ESTIMATES), get_run(10).read_ext_row(STANDARD_ERRORS)
    percentages = [100 * errors[label] / estimates[label] for label in ("THETA3", "THETA4")]
    assert percentages == pytest.approx([4.4, 2.5], abs=0.1)


@pytest.mark.parametrize(("name", "count"), [(1, 2), (2, 4)])
def test_the_check_out_runs_draw_their_plots(get_run, name, count):
    assert len(extract_plotted_points(get_run(name).listing)) == count


def extract_plotted_points(text):
    """Return the (row, column) of every symbol inside each printer plot's frame."""
    frames = re.findall(r"(?m)^ +-?\d\.\d\dE[+-]\d\d\.[ .]\. .*\n((?:.{10}\..{99}\..*\n){49})", text)
    return [
        {(row, column) for row, line in enumerate(frame.splitlines()) for column in range(11, 110)
         if line[column] not in ". "}
        for frame in frames
    ]  # fmt: skip


@pytest.mark.skipif(not FIGURES.is_dir(), reason="the guide's figures are not beside this checkout")
@pytest.mark.parametrize("figure", PLOTS)
def test_ninety_percent_of_plotted_points_are_within_one_column_of_the_guide(get_run, figure):
    name, index = PLOTS[figure]
    (expected,) = extract_plotted_points((FIGURES / f"{figure}.txt").read_text())
    actual = extract_plotted_points(get_run(name).listing)[index]
    match_count = sum(
        any((row, column + shift) in actual for shift in (-1, 0, 1)) for row, column in expected
    )
    assert match_count >= 0.9 * len(expected) > 0
