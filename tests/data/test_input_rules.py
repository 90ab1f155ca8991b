"""Rules of $INPUT and $DATA that span the control stream and the data file."""

from pathlib import Path

import pytest

from nmpy.common.errors import InputError
from nmpy.data import read_dataset
from nmpy.model import load_stream

MODEL = "$SUBROUTINES ADVAN1\n$PK\nK=THETA(1)+ETA(1)\n$ERROR\nY=F+EPS(1)\n$THETA 1\n$OMEGA 1\n$SIGMA 1\n"


def load_problem(labels, data_options="d.csv"):
    return load_stream(Path("m.ctl"), f"$PROBLEM\n$INPUT {labels}\n$DATA {data_options}\n{MODEL}").problems[0]


@pytest.fixture
def read_file(tmp_path):
    def read_file(labels, content, data_options="d.csv"):
        (tmp_path / "d.csv").write_text(content)
        problem = load_problem(labels, data_options)
        return read_dataset(problem.input, problem.data, problem.data_requirements, tmp_path)

    return read_file


def test_the_file_name_may_follow_file_equals(read_file):
    dataset = read_file("ID TIME DV", "1,0,5\n2,0,6\n", "FILE=d.csv IGNORE=(ID.EQN.1)")
    assert dataset.get_column("DV").tolist() == [6]


@pytest.mark.parametrize("pair", ["EVID=MDV", "MDV=EVID"])
def test_one_column_supplies_evid_and_mdv(read_file, pair):
    dataset = read_file(f"ID TIME AMT DV {pair}", "1,0,9,.,1\n1,1,.,5,0\n")
    assert dataset.events.evid.tolist() == [1, 0]
    assert dataset.observed.tolist() == [False, True]


def test_one_column_supplies_id_and_time(read_file):
    dataset = read_file("ID=TIME DV", "1,5\n1,6\n3,7\n")
    assert dataset.starts.tolist() == [0, 2, 3]
    assert dataset.events.time.tolist() == [1, 1, 3]


@pytest.mark.parametrize("label", ["F1", "S1", "ALAG1"])
def test_an_unread_item_with_the_name_of_a_pk_parameter_is_an_error(label):
    with pytest.raises(InputError, match=f"the data item {label} has the name of a PK parameter"):
        load_problem(f"ID TIME AMT DV {label}")
    assert load_problem(f"ID TIME AMT DV {label}=DROP F7").kinetics.compartments[0].name == "CENTRAL"


def test_null_also_fills_the_cells_that_a_short_row_lacks(read_file):
    assert read_file("ID TIME DV WT", "1,0,5\n", "d.csv NULL=9").get_column("WT").tolist() == [9]


def test_a_tab_separates_cells_as_a_comma_does(read_file):
    assert read_file("ID TIME DV", "1\t\t2\n").values[0, :3].tolist() == [1, 0, 2]


def test_negative_times_are_allowed(read_file):
    assert read_file("ID TIME DV", "1,-2,5\n1,-1,5\n").events.time.tolist() == [-2, -1]
    assert read_file("ID TIME DV", "1,-1:30,5\n1,0.75,5\n").events.time.tolist() == [0, 2.25]


def test_repl_item_is_truncated_read_on_the_first_record_and_may_delete_a_subject(read_file):
    dataset = read_file("ID TIME DV REPL_", "10,0,5,2.9\n10,1,5,7\n20,0,5,0\n30,0,5,1\n")
    assert dataset.get_column("ID").tolist() == [10, 10, 11, 11, 30]


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ("IGNORE=';'", ";1,0,7\n1,0,5\n"),
        ("IGNORE='\"'", '"ID","TIME","DV"\n1,0,5\n'),
        ("IGNORE C", "C1,0,7\n1,0,5\n"),
        ("IGNORE=@", "TABLE NO.  1\n ID TIME DV\n  1.0000E+00  0.0000E+00  5.0000E+00\nTABLE NO.  2\n"),
        ("IGNORE=(DV.EQ..)", "1,0,.\n1,0,5\n"),
        ("IGNORE=(DV.LT.-1.E1)", "1,0,-11\n1,0,5\n"),
        ("IGNORE (DV 7, ID /= 1)", "1,0,7\n2,0,6\n1,0,5\n"),
        ("IGNORE=(DV.EQ.7)\n$DATA IGNORE=(DV.EQ.6)", "1,0,7\n1,0,6\n1,0,5\n"),
        ("ACCEPT=(DV==5.0000E+00)", "1,0,7\n1,0,5.0000E+00\n"),
        ("(3F2.0)", " 1 0 5\n" + " " * 76 + "FIN \n 1 0 7\n"),
        ("NULL=.", "1,.,5\n"),
        ("RECORDS=INDREC", "1,0,5\n2,0,7\n"),
    ],
)
def test_options_that_leave_one_record(read_file, options, content):
    assert read_file("ID TIME DV", content, f"d.csv {options}").values[:, :3].tolist() == [[1, 0, 5]]
