"""Row selection, and grouping of records into individuals."""

import pytest

ROWS = "1,1,10\n1,1.0,20\n2,2,30\n2,.,40\n"


@pytest.mark.parametrize(
    ("character", "content", "kept"),
    [
        (None, "1,1\n#1,2\n", [1]),
        ("C", '1,1\nC1,2\n"C",3\n', [1]),
        ("@", "1,1\n  a,2\n@,3\n#,4\nZ,5\n", [1]),
        ("2", "1,1\n2,2\n 2,3\n", [1, 3]),
        ('"', '"ID","DV"\n1,1\n', [1]),
    ],
)
def test_comment_rows(read_data, character, content, kept):
    assert read_data("ID DV", content, ignore_character=character).get_column("DV").tolist() == kept


def test_another_comment_character_replaces_the_default(collect_errors):
    assert collect_errors("ID DV", "1,1\n#1,2\n", ignore_character="C") == [
        "2: ID (item 1) is #1, which is not a number"
    ]


def test_blankok_keeps_a_blank_line_as_a_record_of_zeros(read_data):
    assert read_data("ID DV", "1,5\n\n1,6\n", blank_ok=True).values.tolist() == [[1, 5], [0, 0], [1, 6]]


@pytest.mark.parametrize(
    ("conditions", "met"),
    [
        (["X.EQ.1"], [10]),
        (["X.NE.1"], [20, 30, 40]),
        (["X.EQ.."], [40]),
        (["X.EQN.1"], [10, 20]),
        (["X.NEN.1"], [30, 40]),
        (["X.LT.1"], [40]),
        (["X.LE.1"], [10, 20, 40]),
        (["X.GT.1"], [30]),
        (["X.GE.1D0"], [10, 20, 30]),
        (["X.EQ.2", "DV.LT.15"], [10, 30]),
    ],
)
def test_ignore_drops_and_accept_keeps_rows_that_meet_any_condition(read_data, conditions, met):
    assert read_data("ID X=DROP DV", ROWS, accept=conditions).get_column("DV").tolist() == met
    others = [value for value in (10, 20, 30, 40) if value not in met]
    assert read_data("ID X=DROP DV", ROWS, ignore=conditions).get_column("DV").tolist() == others


def test_each_dropped_row_is_counted_once(read_data):
    data = read_data("ID X DV", "ID,X,DV\n# note\n" + ROWS, ignore=["X.EQN.1", "DV.LT.35"])
    assert data.dropped == {"header": 1, "IGNORE=#": 1, "IGNORE=(X.EQN.1)": 2, "IGNORE=(DV.LT.35)": 1}
    assert read_data("ID X DV", ROWS, accept=["X.EQ.2"]).dropped == {"ACCEPT=(X.EQ.2)": 3}


def test_a_numeric_filter_needs_numbers_on_the_remaining_rows(read_data, collect_errors):
    content = "1,BLQ\n1,5\n1,500\n"
    assert read_data("ID DV", content, ignore=["DV.EQ.BLQ", "DV.GT.99"]).get_column("DV").tolist() == [5]
    assert collect_errors("ID DV", content, ignore=["DV.GT.99"]) == [
        "1: DV (item 2) is BLQ, which IGNORE=(DV.GT.99) cannot compare as a number"
    ]


def test_filters_act_before_clock_times_are_translated(read_data):
    data = read_data("ID TIME DV", "1,8:00,1\n1,9:00,2\n1,9:30,3\n", ignore=["TIME.EQ.8:00"])
    assert data.get_column("TIME").tolist() == [0, 0.5]


def test_records_counts_filtered_rows_but_not_comments(read_data):
    data = read_data("ID X DV", "# note\n" + ROWS, record_count=3, ignore=["DV.EQ.20"])
    assert data.get_column("DV").tolist() == [10, 30]


def test_records_past_the_end_is_an_error(collect_errors):
    assert collect_errors("ID X DV", ROWS, record_count=5) == [
        "0: RECORDS=5 exceeds the 4 records that are left in the file"
    ]


def test_later_problems_continue_reading_until_rewind(read_data, collect_errors):
    content = "ID,X,DV\n" + ROWS
    first = read_data("ID X DV", content, record_label="ID")
    second = read_data("ID X DV", content, record_label="ID", previous=first)
    again = read_data("ID X DV", content, record_label="ID", previous=second, rewind=True)
    assert [data.get_column("DV").tolist() for data in (first, second, again)] == [
        [10, 20],
        [30, 40],
        [10, 20],
    ]
    assert collect_errors("ID X DV", content, record_label="ID", previous=second) == [
        "0: d.csv leaves no data records"
    ]


def test_a_finish_record_ends_a_problems_data(read_data):
    content = "1,1\n   FIN\n2,2\n2,3\n"
    first = read_data("ID DV", content)
    assert first.get_column("DV").tolist() == [1]
    assert read_data("ID DV", content, previous=first).get_column("DV").tolist() == [2, 3]


def test_a_file_that_was_read_whole_is_read_again(read_data):
    assert len(read_data("ID X DV", ROWS, previous=read_data("ID X DV", ROWS)).values) == 4


def test_a_reused_data_set_takes_the_new_labels(read_data):
    first = read_data("ID TIME AMT DV", "1,0,5,.\n1,1,.,3\n")
    first.values[1, 3] = 7  # as a simulation leaves it
    data = read_data("ID TIME AMT CP=DV", "", reused=True, previous=first)
    assert data.get_column("CP").tolist() == [0, 7]
    assert data.events.evid.tolist() == [1, 0]


def test_each_run_of_an_id_is_an_individual(read_data):
    assert read_data("ID DV", "1,1\n1.0,1\n2,1\n1,1\n").starts.tolist() == [0, 2, 3, 4]


def test_without_id_each_record_is_an_individual(read_data):
    assert read_data("X DV", "1,1\n1,1\n").starts.tolist() == [0, 1, 2]


def test_a_single_subjects_individual_records_end_at_each_observation(read_data):
    content = "1,0,5,.\n1,1,5,.\n1,2,.,3\n1,3,.,2\n1,4,5,.\n"
    data = read_data("ID TIME AMT DV", content, single_subject=True)
    assert data.starts.tolist() == [0, 3, 4, 5]
    assert data.get_column(".ID.").tolist() == [1, 1, 1, 2, 1]


@pytest.mark.parametrize("labels", ["ID=L1 DV", "L2 DV"])
def test_l1_or_l2_groups_a_single_subjects_records(read_data, labels):
    assert read_data(labels, "1,1\n1,1\n2,1\n", single_subject=True).starts.tolist() == [0, 2, 3]


def test_replication_copies_subjects_then_the_whole_set(read_data):
    data = read_data("ID REPL_ DV", "10,2,1\n10,.,2\n20,0,3\n30,1,4\n", replicates=2)
    assert data.get_column("ID").tolist() == [10, 10, 11, 11, 30, 12, 12, 13, 13, 31]
    assert data.get_column("DV").tolist() == [1, 2, 1, 2, 4] * 2
    assert data.lines.tolist() == [1, 2, 1, 2, 4] * 2


def test_replicates_of_close_ids_get_fractions(read_data):
    data = read_data("ID REPL_ DV", "1,2,1\n2,3,1\n")
    assert data.get_column("ID").tolist() == pytest.approx([1, 1.01, 2, 2.01, 2.02])


def test_replication_has_a_limit(collect_errors):
    assert collect_errors("ID REPL_ DV", "1,1e30,1\n") == [
        "0: replication must give between 1 and 20,000,000 records"
    ]
