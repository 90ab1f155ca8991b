"""Inference and validation of PREDPP's items."""

import pytest

ITEMS = ["ID", "TIME", "EVID", "MDV", "AMT", "RATE", "SS", "II", "ADDL", "CMT", "PCMT", "CALL", "DV"]


def format_record(**overrides):
    cells = {"ID": 1, "TIME": 0, "MDV": int(overrides.get("EVID", 0) != 0), "DV": 1} | overrides
    return ",".join(str(cells.get(item, ".")) for item in ITEMS) + "\n"


def read_events(read_data, *records, **keywords):
    return read_data(" ".join(ITEMS), "".join(records), **keywords).events


def test_evid_is_inferred_from_dose_items_and_mdv(read_data):
    content = "1,0,5,.,.,1,.\n1,0,.,2,1,1,.\n1,1,.,.,.,0,3\n1,2,.,.,.,1,.\n1,3,.,.,.,100,3\n1,4,.,.,.,101,.\n"
    data = read_data("ID TIME AMT RATE SS MDV DV", content)
    assert data.events.evid.tolist() == [1, 1, 0, 2, 0, 2]
    assert data.observed.tolist() == [False, False, True, False, False, False]


def test_mdv_is_inferred_from_evid_and_never_from_dv(read_data):
    data = read_data("ID TIME AMT EVID DV", "1,0,5,4,9\n1,1,.,0,.\n1,2,.,2,9\n")
    assert data.get_column("MDV").tolist() == [1, 0, 1]


def test_pred_infers_nothing(read_data):
    data = read_data("ID TIME AMT DV", "1,2,5,.\n1,1,.,3\n", rules=False)
    assert (data.labels, data.events) == (("ID", "TIME", "AMT", "DV"), None)
    assert data.observed.all()


@pytest.mark.parametrize(
    ("overrides", "compartment", "predicted"),
    [
        ({}, 2, 2),
        ({"CMT": "1.0", "PCMT": 3}, 1, 1),
        ({"CMT": -3}, -3, 3),
        ({"CMT": 100}, 3, 3),
        ({"CMT": -1000}, -3, 3),
        ({"EVID": 1, "AMT": 5}, 1, 2),
        ({"EVID": 4, "AMT": 5, "CMT": 2, "PCMT": 1}, 2, 1),
        ({"EVID": 2}, 0, 2),
        ({"EVID": 2, "CMT": "NA"}, 0, 2),
        ({"EVID": 2, "CMT": 3}, 3, 2),
        ({"EVID": 2, "CMT": -1, "PCMT": 1000}, -1, 3),
        ({"EVID": 3, "CMT": 9}, 0, 2),
    ],
)
def test_compartments(read_data, overrides, compartment, predicted):
    actual = read_events(read_data, format_record(**overrides))
    assert (actual.compartment.tolist(), actual.predicted.tolist()) == ([compartment], [predicted])


def test_defaults_are_the_models(read_data):
    rules = {"default_dose": 2, "default_observation": 1}
    assert read_events(
        read_data, format_record(EVID=1, AMT=5), format_record(), rules=rules
    ).compartment.tolist() == [2, 1]


def test_every_kind_of_dose_is_accepted(read_data):
    actual = read_events(
        read_data,
        format_record(EVID=1, AMT=5, RATE=-2),
        format_record(EVID=1, AMT=5, RATE=-1, CMT=2, II=12, ADDL=3),
        format_record(EVID=1, AMT=5, RATE=2.5, SS=3, II=12, ADDL=1),
        format_record(EVID=1, RATE=2, SS=2),
        format_record(EVID=4, SS=1, CALL=2),
    )
    assert actual.rate.tolist() == [-2, -1, 2.5, 2, 0]
    assert actual.steady_state.tolist() == [0, 0, 3, 2, 1]
    assert actual.additional.tolist() == [0, 3, 1, 0, 0]
    assert actual.call.tolist() == [0, 0, 0, 0, 2]


def test_time_may_decrease_only_at_a_reset_or_a_new_subject(read_data, collect_errors):
    actual = read_events(
        read_data,
        format_record(TIME=5),
        format_record(TIME=-1, EVID=3),
        format_record(TIME=5),
        format_record(ID=2),
    )
    assert actual.time.tolist() == [5, -1, 5, 0]
    assert collect_errors(" ".join(ITEMS), format_record(TIME=5) + format_record(TIME=4)) == [
        "2: TIME (item 2) is 4, which is earlier than the record before"
    ]


DOSE = {"EVID": 1, "AMT": 5}
INFUSION = {"EVID": 1, "SS": 1, "RATE": 2}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"EVID": 5}, "EVID (item 3) is 5, but must be one of 0, 1, 2, 3, 4"),
        ({"MDV": 2}, "MDV (item 4) is 2, but must be one of 0, 1, 100, 101"),
        ({"CALL": 4}, "CALL (item 12) is 4, but must be one of 0, 1, 2, 3, 10, 11, 12, 13"),
        (DOSE | {"SS": 4}, "SS (item 7) is 4, but must be one of 0, 1, 2, 3"),
        (DOSE | {"MDV": 0}, "MDV (item 4) is 0 on a record that is not an observation event"),
        ({"AMT": 5}, "AMT (item 5) is 5 on a record that is not a dose"),
        ({"EVID": 2, "II": 12}, "II (item 8) is 12 on a record that is not a dose"),
        (DOSE | {"AMT": -5}, "AMT (item 5) is -5, but a dose cannot be negative"),
        (DOSE | {"AMT": "NA"}, "AMT (item 5) is NA, but a dose needs an amount"),
        (DOSE | {"RATE": -3}, "RATE (item 6) is -3, but must be positive, 0, -1 or -2"),
        (DOSE | {"RATE": -1}, "RATE (item 6) is -1, but $PK does not define R1"),
        (DOSE | {"RATE": -2, "CMT": 2}, "RATE (item 6) is -2, but $PK does not define D2"),
        (DOSE | {"II": -1}, "II (item 8) is -1, but an interval cannot be negative"),
        (DOSE | {"SS": 1}, "II (item 8) is empty, but a steady-state dose needs an interval"),
        (DOSE | {"ADDL": 2}, "II (item 8) is empty, but additional doses (ADDL) need an interval"),
        (DOSE | {"II": 12}, "II (item 8) is 12, but the dose has neither ADDL nor SS"),
        (DOSE | {"II": 1, "ADDL": 1.5}, "ADDL (item 9) is 1.5, but must be a whole number"),
        (DOSE | {"II": 1, "ADDL": "1e12"}, "ADDL (item 9) is 1e12, past the limit of 1,000,000"),
        (
            DOSE | {"II": 1, "ADDL": -9},
            "ADDL (item 9) is -9: empirical steady state (negative ADDL) is not supported",
        ),
        (INFUSION | {"II": 12}, "II (item 8) is 12, but a steady-state infusion with no AMT has no interval"),
        (
            INFUSION | {"ADDL": 1},
            "ADDL (item 9) is 1, but a steady-state infusion with no AMT cannot be repeated",
        ),
        (INFUSION | {"RATE": -2}, "RATE (item 6) is -2, but an infusion with no AMT has no duration"),
        ({"CMT": 4}, "CMT (item 10) is 4, but the model's compartments are 1 to 2, and 3 for output"),
        ({"CMT": 1.5}, "CMT (item 10) is 1.5, but the model's compartments are 1 to 2, and 3 for output"),
        ({"CMT": "NA"}, "CMT (item 10) is NA, but the model needs its value"),
        (
            DOSE | {"PCMT": -1},
            "PCMT (item 11) is -1, but the model's compartments are 1 to 2, and 3 for output",
        ),
        (DOSE | {"CMT": 3}, "CMT (item 10) is 3, which cannot take a dose"),
        ({"EVID": 2, "CMT": -2}, "CMT (item 10) is -2, but that compartment cannot be turned off"),
        ({"CMT": -1}, "CMT (item 10) is -1, but an observation can turn off only an output compartment"),
    ],
)
def test_an_inconsistent_event_is_an_error(collect_errors, overrides, message):
    assert collect_errors(" ".join(ITEMS), format_record(**overrides)) == [f"1: {message}"]


@pytest.mark.parametrize("label", ["CONT", "RAW_", "MRG_"])
def test_an_unsupported_item_is_refused_by_name(collect_errors, label):
    (message,) = collect_errors(f"ID TIME AMT {label} DV", "1,0,5,1,.\n")
    assert message.startswith(f"1: {label} (item 4) is 1: ")
    assert message.endswith("not supported")


@pytest.mark.parametrize(
    ("events", "line"),
    [
        ("0,3", 2),
        ("2,3 0,3 0,-3 0,3", 5),
        ("2,3 3,0 0,3", 4),
        ("2,-1 0,1", 3),
        ("2,3 0,-3 2,3 0,3 0,1", None),
    ],
)
def test_an_observed_compartment_must_be_on(read_data, collect_errors, events, line):
    content = "1,0,9,.,1,1\n" + "".join(f"1,1,.,5,{event}\n" for event in events.split())
    arguments, rules = ("ID TIME AMT DV EVID CMT", content), {"initially_off": frozenset({1, 3})}
    if line is None:
        assert read_data(*arguments, rules=rules).observed.sum() == 3
    else:
        assert collect_errors(*arguments, rules=rules) == [
            f"{line}: CMT (item 6) is {events[-1]}, but that compartment is off"
        ]
