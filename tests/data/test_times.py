"""Clock times, dates and TRANSLATE, against times worked out by hand."""

import pytest

from nmpy.control.data_spec import TimeTranslation


def get_times(data):
    return data.get_column("TIME").tolist()


def test_clock_times_restart_for_each_subject_and_keep_two_decimals(read_data):
    content = "1,7:10,1\n1,07:30:00,1\n1,9.5,1\n1,31:10:36,1\n2,22,1\n2,23:45,1\n"
    assert get_times(read_data("ID TIME DV", content)) == [0, 0.33, 2.33, 24.01, 0, 1.75]


def test_plain_times_are_unchanged(read_data):
    assert get_times(read_data("ID TIME DV", "1,7.123,1\n")) == [7.123]


def test_a_reset_restarts_the_clock(read_data):
    content = "1,8:00,5,1,.\n1,9:00,.,0,1\n1,7:00,5,4,.\n1,7:30,.,0,1\n"
    assert read_data("ID TIME AMT EVID DV", content).events.time.tolist() == [0, 1, 0, 0.5]


def test_single_subject_clock_times_do_not_restart_at_an_id(read_data):
    assert get_times(read_data("ID TIME DV", "1,8:00,1\n2,9:00,1\n", single_subject=True)) == [0, 1]


@pytest.mark.parametrize(
    ("label", "first", "second", "days"),
    [
        ("DATE", "2/28/2024", "3/1/2024", 2),
        ("DATE", "2-28", "3-1", 1),
        ("DAT1", "31.12.99", "01.01.00", 1),
        ("DAT1", "28/2", "1/3", 1),
        ("DAT2", "2023-02-28", "2023-03-01", 1),
        ("DAT3", "00-28-02", "00-01-03", 2),
        ("DATE", "-1", "2", 3),
    ],
)
def test_a_dropped_date_contributes_to_time(read_data, label, first, second, days):
    data = read_data(f"ID {label}=DROP TIME DV", f"1,{first},9,1\n1,{second},8,1\n")
    assert get_times(data) == [0, 24 * days - 1]


def test_last20_selects_the_century(read_data):
    data = read_data("ID DATE=DROP TIME DV", "1,12/31/50,0,1\n1,1/1/51,0,1\n", last20=60)
    assert get_times(data) == [0, 24]


def test_a_day_number_may_be_kept(read_data):
    assert read_data("ID DATE TIME DV", "1,1,8,1\n1,2,8,1\n").values.tolist() == [[1, 1, 0, 1], [1, 2, 24, 1]]


def test_translate_divides_then_rounds(read_data):
    translations = (TimeTranslation("TIME", 24, 2), TimeTranslation("II", 24, 4))
    data = read_data("ID TIME AMT II ADDL DV", "1,8,5,8,1,.\n1,40,.,.,.,1\n", translations=translations)
    assert (get_times(data), data.events.interval.tolist()) == ([0.33, 1.67], [0.3333, 0])


def test_translate_sets_the_decimals_of_clock_times(read_data):
    data = read_data("ID TIME DV", "1,8:00,1\n1,8:20,1\n", translations=(TimeTranslation("TIME", 1, 4),))
    assert get_times(data) == [0, 0.3333]


def test_only_an_interval_with_a_colon_is_a_clock_time(read_data):
    data = read_data("ID TIME AMT II SS DV", "1,0,5,1:20,1,.\n1,0,5,1.205,1,.\n")
    assert data.events.interval.tolist() == [1.33, 1.205]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,13/1/20,8:00,1", "2: DATE (item 2) is 13/1/20, which is not a date of the form month-day-year"),
        ("1,2/30/20,8:00,1", "2: DATE (item 2) is 2/30/20, which is not a date of the form month-day-year"),
        (
            "1,.,8:00,1",
            "2: DATE (item 2) is empty, which does not have the parts of the subject's first date",
        ),
        (
            "1,1/2/20,8:75,1",
            "2: TIME (item 3) is 8:75, which is neither a number nor a clock time (hh:mm or hh:mm:ss)",
        ),
        ("1,1/2/20,NA,1", "2: TIME (item 3) is NA, but the model needs its value"),
    ],
)
def test_an_invalid_date_or_time_is_an_error(collect_errors, row, message):
    assert collect_errors("ID DATE=DROP TIME DV", f"1,1/1/20,8:00,1\n{row}\n", code="TIME") == [message]
