import numpy as np
import pytest

from nmpy.common.errors import InputError
from nmpy.model.steps import OutputItem, OutputItemKind, TableRowSelection, TableSpec
from nmpy.output.tables import TableFormatter, format_listing_table, select_table_records

ID, DV, SKIP = (OutputItem(OutputItemKind.DATA, name, label=name) for name in ("ID", "DV", "SKIP"))
COLUMNS = {
    "ID": np.array([1.0, 1, 1, 2]),
    "DV": np.array([0.5, -12.25, 3, 1]),
    "SKIP": np.array([0, 1.0, 0, 0]),
}
STARTS = np.array([0, 3, 4])


def format_table_lines(columns=COLUMNS, starts=STARTS, appends=False, **options):
    formatter = TableFormatter(TableSpec((ID, DV), **options), 2)
    return b"".join(formatter.format_subproblem(columns, starts, appends=appends)).decode().splitlines()


@pytest.mark.parametrize(
    ("options", "records"),
    [
        ({"rows": TableRowSelection.FIRST}, [0, 3]),
        ({"rows": TableRowSelection.LAST}, [2, 3]),
        ({"rows": TableRowSelection.FIRST_AND_LAST}, [0, 2, 3]),
        ({"exclude_by": (SKIP,)}, [0, 2, 3]),
        ({"sort_by": (DV,)}, [1, 0, 3, 2]),
        ({"sort_by": (ID, DV)}, [1, 0, 2, 3]),
    ],
)
def test_rows_are_selected_and_sorted(options, records):
    assert select_table_records(TableSpec((ID, DV), **options), COLUMNS, STARTS).tolist() == records


@pytest.mark.parametrize(
    ("options", "expected_lines"),
    [
        ({}, ["TABLE NO.  2", " ID          DV", "  1.0000E+00  5.0000E-01", "  1.0000E+00 -1.2250E+01"]),
        ({"title": False, "format": ",1PE11.4"}, [" ID         ,DV", "  1.0000E+00, 5.0000E-01"]),
        ({"title": False, "labels": False}, ["  1.0000E+00  5.0000E-01"]),
        ({"one_header_per_file": True, "appends": True}, ["  1.0000E+00  5.0000E-01"]),
        ({"title": False, "labels": False, "id_format": "I6"}, ["      1       5.0000E-01"]),
        (
            {"title": False, "label_format": "(A4,',',A4)", "row_format": "(F4.0,',',F7.2)"},
            ["ID  ,DV", "  1.,   0.50", "  1., -12.25"],
        ),
        ({"title": False, "labels": False, "row_format": "(F6.1)"}, ["   1.0", "   0.5", "   1.0"]),
    ],
)
def test_format_options(options, expected_lines):
    assert format_table_lines(**options)[: len(expected_lines)] == expected_lines


@pytest.mark.parametrize("count", [900, 901, 16_201, 17_101])
def test_labels_repeat_every_900_rows_unless_oneheader(count):
    columns, starts = {"ID": np.ones(count), "DV": np.zeros(count)}, np.array([0, count])
    text = format_table_lines(columns, starts)
    assert [index for index, line in enumerate(text) if "DV" in line] == list(range(1, len(text), 901))
    assert sum("E+00" in line for line in text) == count
    assert len(format_table_lines(columns, starts, one_header=True)) == count + 2


@pytest.mark.parametrize(
    "options",
    [
        {"format": "x1PE11.4"},
        {"row_format": "(F4.0"},
        {"row_format": "(A4)"},
        {"row_format": "(9999(9999F4.0))"},
    ],
)
def test_invalid_format_is_rejected(options):
    with pytest.raises(InputError):
        TableFormatter(TableSpec((ID, DV), **options), 1)


def test_a_printed_table_numbers_its_lines():
    text = "".join(format_listing_table(TableSpec((ID, DV)), 1, COLUMNS, STARTS))
    assert text.startswith("1TABLE NO.  1\n\n\n\n LINE NO.ID        DV        \n")
    assert "    2\n+        1.00E+00 -1.22E+01\n" in text
