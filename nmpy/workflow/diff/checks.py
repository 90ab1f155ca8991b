"""Comparison of one quantity between two runs, and its tolerances."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from nmpy.common.arrays import Array


class CheckCategory(StrEnum):
    """The kind of quantity compared. The values appear in text and JSON output."""

    FILES = "files"
    DATA = "data"
    MODEL = "model"
    STATUS = "status"
    OFV = "OFV"
    ESTIMATES = "estimates"
    ERRORS = "standard errors"
    SHRINKAGE = "shrinkage"
    SUBJECT_OFVS = "subjects' OFVs"
    ETAS = "ETAs"
    TABLES = "tables"


@dataclass(frozen=True)
class DiffTolerances:
    """The largest differences that count as agreement. The field names define command-line options."""

    ofv: float = field(default=0.1, metadata={"unit": "points of OFV"})
    estimate: float = field(default=0.35, metadata={"unit": "standard errors"})
    bare_estimate: float = field(
        default=5, metadata={"unit": "per cent of an estimate without a standard error"}
    )
    error: float = field(default=15, metadata={"unit": "per cent of a standard error"})
    shrinkage: float = field(default=1, metadata={"unit": "percentage points of shrinkage"})
    subject_ofv: float = field(default=0.1, metadata={"unit": "points of a subject's OFV"})
    eta: float = field(default=0.05, metadata={"unit": "standard deviations of an ETA"})
    table: float = field(
        default=3, metadata={"unit": "per cent of a table's value plus its column's median size"}
    )

    def widen_for_sampling(self) -> "DiffTolerances":
        """Return wider tolerances, for methods whose results have Monte Carlo noise."""
        factors = {"ofv": 30, "estimate": 4, "bare_estimate": 4, "error": 2, "shrinkage": 5}
        factors |= {"subject_ofv": 10, "eta": 10, "table": 10}
        return replace(self, **{name: getattr(self, name) * factor for name, factor in factors.items()})


@dataclass(frozen=True)
class DiffCheck:
    """One comparison. For an array, `first`, `second` and `size` refer to the largest difference.

    The field names are the keys of the JSON output.
    """

    topic: CheckCategory
    name: str
    first: float | str
    second: float | str
    size: float  # of the difference, in `unit`; infinite when it cannot be measured
    tolerance: float = 0
    unit: str = ""
    count: int = 1
    differing: tuple[int, ...] = ()  # 0-based indices of the values that exceed the tolerance
    worst: str = ""  # identifies the largest difference, such as "ID 12"

    @property
    def exceeds_tolerance(self) -> bool:
        return self.size > self.tolerance

    @property
    def tolerance_ratio(self) -> float:
        """The difference as a multiple of its tolerance."""
        return self.size / self.tolerance if self.tolerance else math.inf if self.size else 0


def check_equality(topic: CheckCategory, name: str, first: float | str, second: float | str) -> DiffCheck:
    """Return a check whose size is 0 if `first == second`, or else infinite."""
    return DiffCheck(topic, name, first, second, 0 if first == second else math.inf)


@dataclass(frozen=True)
class ToleranceChecker:
    """Compares values of one category against `tolerance`, which is in `unit`."""

    topic: CheckCategory
    tolerance: float
    unit: str = ""

    def compare_values(
        self,
        name: str,
        first: ArrayLike,
        second: ArrayLike,
        scale: ArrayLike = 1,
        rounding: ArrayLike = 0,
        identifiers: tuple[str, Array] | None = None,
    ) -> DiffCheck:
        """Measure the difference beyond `rounding`, in units of `scale`. NaN equals NaN.

        `identifiers`, such as ("ID", ids), labels the elements.
        """
        first_values, second_values = (
            np.atleast_1d(np.asarray(values, np.float64)) for values in (first, second)
        )
        with np.errstate(all="ignore"):
            differences = np.maximum(np.abs(first_values - second_values) - np.asarray(rounding), 0)
            sizes = np.nan_to_num(differences / np.asarray(scale), nan=math.inf, posinf=math.inf)
        sizes[
            (differences == 0)
            | (first_values == second_values)
            | np.isnan(first_values) & np.isnan(second_values)
        ] = 0
        max_index = int(np.argmax(sizes))
        return DiffCheck(
            self.topic,
            name,
            float(first_values[max_index]),
            float(second_values[max_index]),
            float(sizes[max_index]),
            self.tolerance,
            self.unit,
            count=len(sizes),
            differing=tuple(np.flatnonzero(sizes > self.tolerance).tolist()),
            worst=f"{identifiers[0]} {identifiers[1][max_index]:.14g}" if identifiers else "",
        )


CheckOutcome = DiffCheck | str  # a string is "<quantity not compared>: <reason>"
