"""Generated studies, whose observations are simulated from the model that is then fitted."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from models import ORAL

import nmpy
from nmpy.common.arrays import Array

FOCEI = "$ESTIMATION METHOD=1 INTERACTION MAXEVAL=9999\n"
EVALUATION = "$ESTIMATION METHOD=1 INTERACTION MAXEVAL=0\n"
_DOSE, _INTERVAL, _OCCASIONS = 100, 24, 4


def format_table_record(items: str) -> str:
    return f"$TABLE ID TIME {items} NOAPPEND NOPRINT ONEHEADER FILE=study.tab\n"


def format_simulation_records(replicates: int) -> str:
    return f"$SIMULATION (2718) ONLYSIMULATION SUBPROBLEMS={replicates}\n{format_table_record('DV')}"


@dataclass(frozen=True)
class Study:
    """Each subject has one dose record, and samples spread over the day after the last dose."""

    model: str = ORAL
    steps: str = FOCEI
    subjects: int = 100
    samples: int = 10
    additional_doses: int = 0
    steady_state: bool = False

    @property
    def records(self) -> int:
        return self.subjects * (self.samples + 1)

    def write_files(self, directory: Path) -> Path:
        """Write the control stream and simulated data to `directory`, and return the stream's path."""
        data = self._build_design()
        control = directory / "study.ctl"
        header = (
            f"$PROBLEM generated\n$INPUT {' '.join(data.columns)}\n$DATA study.csv IGNORE=@\n{self.model}"
        )
        control.write_text(header + format_simulation_records(1))
        data["DV"] = nmpy.run(control, data=data).tables["study.tab"]["DV"].to_numpy()
        data.to_csv(directory / "study.csv", index=False, float_format="%.9g")
        control.write_text(header + self.steps)
        return control

    def _build_design(self) -> pd.DataFrame:
        rng = np.random.default_rng(1)
        shape = self.subjects, self.samples
        hours = (np.arange(self.samples) + rng.uniform(0.2, 1, shape)) * _INTERVAL / self.samples

        def build_column(dose: float | Array, sample: float | Array) -> Array:
            parts = np.broadcast_to(dose, (self.subjects, 1)), np.broadcast_to(sample, shape)
            return np.hstack(parts).ravel().astype(float)

        ids = np.arange(1.0, self.subjects + 1)[:, None]
        weights = rng.uniform(50, 100, (self.subjects, 1)).round(1)
        columns = {
            "ID": build_column(ids, ids),
            "TIME": build_column(0, hours.round(3) + _INTERVAL * self.additional_doses),
            "AMT": build_column(_DOSE, 0),
            "DV": build_column(0, 1),
            "WT": build_column(weights, weights),
            "OCC": build_column(1, np.ceil(hours * _OCCASIONS / _INTERVAL)),
        }
        if self.additional_doses:
            columns |= {"ADDL": build_column(self.additional_doses, 0), "II": build_column(_INTERVAL, 0)}
        if self.steady_state:
            columns |= {"SS": build_column(1, 0), "II": build_column(_INTERVAL, 0)}
        return pd.DataFrame(columns)
