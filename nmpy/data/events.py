"""Validates PREDPP's data items and applies their defaults."""

import numpy as np
from numpy.typing import NDArray

from nmpy.common.arrays import Array, Mask
from nmpy.data.columns import Columns, get_column_or_zeros, has_observation
from nmpy.data.data_errors import DataErrorCollector
from nmpy.data.dataset import CompartmentRules, EventItems
from nmpy.data.records import DOSE_LABELS

MAX_ADDITIONAL_DOSES = 1_000_000

OBSERVATION, DOSE, OTHER, RESET, RESET_AND_DOSE = range(5)
MODELLED_RATE, MODELLED_DURATION = -1, -2

_VALID_CODES = {"EVID": (0, 1, 2, 3, 4), "SS": (0, 1, 2, 3), "CALL": (0, 1, 2, 3, 10, 11, 12, 13)}


def build_events(
    columns: Columns,
    subject_starts: Mask,
    excluded: Mask,
    rules: CompartmentRules,
    errors: DataErrorCollector,
) -> EventItems:
    """Return the event items of `columns`. Raises InputError for inconsistent events.

    The masks have shape (record_count,): `subject_starts` selects each subject's first record, and `excluded`
    the records that estimation ignores.
    """
    labels = ("TIME", "EVID", "CMT", "PCMT", "CALL", *DOSE_LABELS)
    items = {label: get_column_or_zeros(columns, label) for label in labels}
    for label, codes in _VALID_CODES.items():
        errors.add_error(
            ~np.isin(items[label], codes), label, f", but must be one of {', '.join(map(str, codes))}"
        )
    errors.raise_errors()
    evid = items["EVID"]
    dose = np.isin(evid, (DOSE, RESET_AND_DOSE))
    restarts = subject_starts | is_reset(columns)
    _check_time_order(items["TIME"], restarts, errors)
    if (excluded & is_reset(columns)).any():
        _check_estimation_order(columns, subject_starts, excluded, errors)
    _check_event_types(items, dose, has_observation(columns), errors)
    _check_doses(items, dose, errors)
    compartment, predicted = _resolve_compartments(items, dose, rules, errors)
    _check_modelled_rates(items["RATE"], np.where(dose, compartment, 0), rules, errors)
    errors.raise_errors()
    if "XVID1" not in columns:  # whose events may turn a compartment on
        _check_observed_compartments_on(items, compartment, has_observation(columns), restarts, rules, errors)
    errors.raise_errors()
    return EventItems(
        time=items["TIME"],
        evid=_convert_to_int32(evid),
        amount=items["AMT"],
        rate=items["RATE"],
        interval=items["II"],
        additional=_convert_to_int32(items["ADDL"]),
        steady_state=_convert_to_int32(items["SS"]),
        compartment=_convert_to_int32(compartment),
        predicted=_convert_to_int32(predicted),
        call=_convert_to_int32(items["CALL"]),
    )


def is_reset(columns: Columns) -> Mask:
    """Return a mask of the records with EVID 3 or 4."""
    return np.isin(columns["EVID"], (RESET, RESET_AND_DOSE))


def _convert_to_int32(values: Array) -> NDArray[np.int32]:
    return values.astype(np.int32)


def _check_time_order(time: Array, restarts: Mask, errors: DataErrorCollector) -> None:
    decreasing = np.r_[False, time[1:] < time[:-1]] & ~restarts
    hint = "Sort each subject's records by time, or start a new occasion with EVID 3 or 4."
    errors.add_error(decreasing, "TIME", ", which is earlier than the record before", hint)


def _check_estimation_order(
    columns: Columns, subject_starts: Mask, excluded: Mask, errors: DataErrorCollector
) -> None:
    rows = np.flatnonzero(~excluded)
    decreasing = np.zeros_like(excluded)
    decreasing[rows[1:]] = (np.diff(columns["TIME"][rows]) < 0) & (
        np.diff(np.cumsum(subject_starts)[rows]) == 0
    )
    cause = ", which is earlier than the previous record that estimation reads"
    hint = "Estimation ignores a reset of MDV 101. Set its MDV to 1."
    errors.add_error(decreasing & ~is_reset(columns), "TIME", cause, hint)


def _check_event_types(items: Columns, dose: Mask, observed: Mask, errors: DataErrorCollector) -> None:
    cause, hint = " on a record that is not an observation event", "Set MDV to 1 on doses, resets and EVID 2."
    errors.add_error(observed & (items["EVID"] != OBSERVATION), "MDV", cause, hint)
    for label in DOSE_LABELS:
        hint = f"A dose has EVID 1 or 4 and an amount; on other records {label} must be 0 or empty."
        errors.add_error(~dose & (items[label] != 0), label, " on a record that is not a dose", hint)


def _check_doses(items: Columns, dose: Mask, errors: DataErrorCollector) -> None:
    amount, rate, interval, additional = items["AMT"], items["RATE"], items["II"], items["ADDL"]
    steady_state = dose & (items["SS"] > 0)
    transient = dose & ~steady_state
    constant_infusion = steady_state & (amount == 0)  # an infusion of infinite duration
    repeated = dose & ~constant_infusion & (additional > 0)
    valid_rate = (rate >= 0) | np.isin(rate, (MODELLED_RATE, MODELLED_DURATION))
    rules = [
        (dose & (amount < 0), "AMT", ", but a dose cannot be negative"),
        (transient & (amount == 0), "AMT", ", but a dose needs an amount"),
        (dose & ~valid_rate, "RATE", ", but must be positive, 0, -1 or -2"),
        (dose & (interval < 0), "II", ", but an interval cannot be negative"),
        (steady_state & (amount > 0) & (interval == 0), "II", ", but a steady-state dose needs an interval"),
        (transient & repeated & (interval == 0), "II", ", but additional doses (ADDL) need an interval"),
        (transient & (interval > 0) & (additional == 0), "II", ", but the dose has neither ADDL nor SS"),
        (
            constant_infusion & (interval > 0),
            "II",
            ", but a steady-state infusion with no AMT has no interval",
        ),
        (
            constant_infusion & (additional > 0),
            "ADDL",
            ", but a steady-state infusion with no AMT cannot be repeated",
        ),
        (
            constant_infusion & (rate == MODELLED_DURATION),
            "RATE",
            ", but an infusion with no AMT has no duration",
        ),
        (dose & (additional < 0), "ADDL", ": empirical steady state (negative ADDL) is not supported"),
        (repeated & (additional % 1 != 0), "ADDL", ", but must be a whole number"),
        (additional > MAX_ADDITIONAL_DOSES, "ADDL", f", past the limit of {MAX_ADDITIONAL_DOSES:,}"),
    ]
    for mask, label, cause in rules:
        errors.add_error(mask, label, cause)


def _resolve_compartments(
    items: Columns, dose: Mask, rules: CompartmentRules, errors: DataErrorCollector
) -> tuple[Array, Array]:
    """Return each record's event compartment and prediction compartment."""
    output = rules.count + 1
    observation, other = items["EVID"] == OBSERVATION, items["EVID"] == OTHER
    compartment = _resolve_output_aliases(np.where(items["EVID"] == RESET, 0, items["CMT"]), output)
    prediction_compartment = _resolve_output_aliases(np.where(observation, 0, items["PCMT"]), output)
    in_range = np.isin(np.abs(compartment), range(output + 1))
    cause = f", but the model's compartments are 1 to {rules.count}, and {output} for output"
    errors.add_error(~in_range, "CMT", cause)
    errors.add_error(~np.isin(prediction_compartment, range(output + 1)), "PCMT", cause)

    default = np.select([dose, observation], [rules.default_dose, rules.default_observation], 0)
    compartment = np.where(compartment == 0, default, compartment)
    errors.add_error(
        in_range & dose & ~np.isin(compartment, list(rules.dosable)), "CMT", ", which cannot take a dose"
    )
    off = in_range & (compartment < 0)
    switchable = rules.may_turn_off | {output}
    cause = ", but that compartment cannot be turned off"
    errors.add_error(off & other & ~np.isin(-compartment, list(switchable)), "CMT", cause)
    cause = ", but an observation can turn off only an output compartment"
    hint = "Turn it off on a record of its own with EVID 2."
    errors.add_error(
        off & observation & ~np.isin(-compartment, list(switchable - rules.dosable)), "CMT", cause, hint
    )
    return compartment, np.where(
        observation,
        np.abs(compartment),
        np.where(prediction_compartment == 0, rules.default_observation, prediction_compartment),
    )


def _check_observed_compartments_on(
    items: Columns,
    compartment: Array,
    observed: Mask,
    restarts: Mask,
    rules: CompartmentRules,
    errors: DataErrorCollector,
) -> None:
    """Check observed compartments. An empty depot counts as on, as does one that ADDL may turn on again."""
    records = np.arange(len(compartment))
    segment_starts = np.maximum.accumulate(records * restarts)
    initially_off = rules.initially_off - rules.dosable
    candidates = (initially_off | {*(-compartment[compartment < 0]).tolist()}) - {
        *compartment[items["ADDL"] > 0].tolist()
    }
    for number in sorted(candidates - {rules.default_observation}):
        last_on = np.maximum.accumulate(
            np.where((compartment == number) & (items["EVID"] != OBSERVATION), records, -1)
        )
        last_off = np.maximum.accumulate(np.r_[-1, np.where(compartment == -number, records, -1)[:-1]])
        is_off = np.where(
            np.maximum(last_on, last_off) >= segment_starts, last_off > last_on, number in initially_off
        )
        hint = f"Turn it on by an earlier record with EVID 2 and CMT {number:.0f}."
        errors.add_error(
            observed & (np.abs(compartment) == number) & is_off, "CMT", ", but that compartment is off", hint
        )


def _resolve_output_aliases(numbers: Array, output: int) -> Array:
    """Map 1000 to `output`, and also 100 in a model with fewer than 100 compartments."""
    aliases = (100, 1000) if output <= 100 else (1000,)
    return np.where(np.isin(np.abs(numbers), aliases), np.sign(numbers) * output, numbers)


def _check_modelled_rates(
    rate: Array, dosed: Array, rules: CompartmentRules, errors: DataErrorCollector
) -> None:
    kinds = ((MODELLED_RATE, "R", rules.modelled_rate), (MODELLED_DURATION, "D", rules.modelled_duration))
    for code, letter, defined in kinds:
        for number in sorted((rules.dosable - defined) & set(dosed[rate == code].tolist())):
            cause = f", but $PK does not define {letter}{int(number)}"
            errors.add_error((rate == code) & (dosed == number), "RATE", cause)
