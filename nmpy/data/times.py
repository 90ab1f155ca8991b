"""Clock times and dates, and TRANSLATE."""

import math
import re
from datetime import date
from functools import partial

import numpy as np

from nmpy.common.arrays import Array, Mask
from nmpy.control.data_spec import DataSpec
from nmpy.data.cell_table import Indices
from nmpy.data.data_errors import DataErrorCollector
from nmpy.data.numbers import map_distinct
from nmpy.data.records import DATE_LABELS, DataRecords

_CLOCK = re.compile(r"([-+]?)(\d{0,9}):([0-5]?\d|60)(?::([0-5]?\d(?:\.\d*)?))?", re.ASCII)
_DAY = re.compile(r"([-+]?\d{1,9})(?:\.0*)?|\.", re.ASCII)
_DATE_SEPARATOR = re.compile(r"\D", re.ASCII)
_DATE_ORDERS = {"DATE": "mdy", "DAT1": "dmy", "DAT2": "ymd", "DAT3": "ydm"}
_DATE_PARTS = {"d": "day", "m": "month", "y": "year"}
_CLOCK_DECIMALS = 2
_COMMON_YEAR = 1  # the default year, which is not a leap year


def read_hours(records: DataRecords, column: int) -> Array:
    """Return a TIME or II column, with hh:mm and hh:mm:ss converted to hours. NaN for an invalid cell."""
    hours = records.read_numbers(column)
    clock = np.isnan(hours)
    hours[clock] = map_distinct(_parse_clock_time, records.select_rows(clock).get_cells(column))
    return hours


def translate_time(records: DataRecords, hours: Array, origins: Mask, spec: DataSpec) -> Array:
    """Return TIME after date conversion and TRANSLATE. Raises InputError for an invalid date.

    If any record has a date or a clock time, times are relative to the latest record in the mask `origins`.
    """
    date_label = next((label for label in DATE_LABELS if records.find_column(label) is not None), None)
    relative = date_label is not None or _mark_clock_cells(records, "TIME").any()
    if relative:
        origin = np.maximum.accumulate(np.where(origins, np.arange(len(hours)), 0))
        hours = hours - hours[origin]
        if date_label:
            days = _read_days(records, date_label, origin, spec.last20)
            hours += 24 * (days - days[origin])
    return _rescale_hours(hours, "TIME", spec, np.full(len(hours), relative))


def translate_interval(records: DataRecords, hours: Array, spec: DataSpec) -> Array:
    """Return II after TRANSLATE, or else with its clock times rounded to `_CLOCK_DECIMALS`."""
    return _rescale_hours(hours, "II", spec, _mark_clock_cells(records, "II"))


def _rescale_hours(hours: Array, label: str, spec: DataSpec, converted: Mask) -> Array:
    for translation in spec.translations:
        if translation.label == label:
            return _round_values(hours / translation.divisor, translation.decimals)
    return np.where(converted, _round_values(hours, _CLOCK_DECIMALS), hours) if converted.any() else hours


def _round_values(values: Array, decimals: int) -> Array:
    """Round to `decimals`, as NM-TRAN does by writing translated values to a file."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(values, decimals)
        # Scaling by 10**n can misround near ties; Python rounds the exact binary value, as Fortran does.
        near_tie = np.abs(np.abs(values - rounded) * 10.0**decimals - 0.5) < 1e-6
    distinct, codes = np.unique(values[near_tie], return_inverse=True)
    rounded[near_tie] = np.array([round(value, decimals) for value in distinct.tolist()])[codes]
    return np.where(np.isfinite(rounded), rounded, values)


def _mark_clock_cells(records: DataRecords, label: str) -> Mask:
    column = records.find_column(label)
    assert column is not None
    if not records.table.has_match(re.compile(b":")):
        return np.zeros(len(records), bool)
    return np.strings.find(records.get_cells(column), b":") >= 0


def _parse_clock_time(text: str) -> float:
    match = _CLOCK.fullmatch(text)
    if not match:
        return math.nan
    hours = int(match[2] or 0) + int(match[3]) / 60 + float(match[4] or 0) / 3600
    return -hours if match[1] == "-" else hours


def _read_days(records: DataRecords, label: str, origin: Indices, last20: int) -> Array:
    column = records.find_column(label)
    assert column is not None
    order, cells = _DATE_ORDERS[label], records.get_cells(column)
    days = map_distinct(partial(_parse_day_number, order=order, last20=last20), cells)
    errors = DataErrorCollector(records.describe_item)
    form = "-".join(_DATE_PARTS[part] for part in order)
    hint = "DATE is month-day-year, DAT1 day-month-year, DAT2 year-month-day and DAT3 year-day-month."
    errors.add_error(np.isnan(days), label, f", which is not a date of the form {form}", hint)
    errors.raise_errors()
    parts = map_distinct(lambda text: 1 if _DAY.fullmatch(text) else len(_DATE_SEPARATOR.split(text)), cells)
    errors.add_error(
        parts != parts[origin], label, ", which does not have the parts of the subject's first date"
    )
    errors.raise_errors()
    return days


def _parse_day_number(text: str, order: str, last20: int) -> float:
    if day_match := _DAY.fullmatch(text):
        return int(day_match[1] or 0)
    fields = _DATE_SEPARATOR.split(text)
    if len(fields) == 2:
        order = order.replace("y", "")
    if len(fields) != len(order) or not all(0 < len(field) <= 4 for field in fields):
        return math.nan
    parts = dict(zip(order, fields, strict=True))
    year = int(parts.get("y", _COMMON_YEAR))
    if 0 < len(parts.get("y", "")) <= 2:
        year += 1900 if year > last20 else 2000
    try:
        return date(year, int(parts["m"]), int(parts["d"])).toordinal()
    except ValueError:
        return math.nan
