"""The dose that explore and vpc relate to each observation."""

import numpy as np
import pandas as pd
import pytest
from support import bolus_study as bolus

import nmpy
from nmpy.workflow.common.fitted_model import load_model
from nmpy.workflow.diagnostics.doses import TIME_AFTER_DOSE
from nmpy.workflow.diagnostics.records import annotate_records

# Drug A goes from 1 to 2, and to its metabolite in 4. Drug B in 3 inhibits that, and drives the effect in 5.
TWO_DRUGS = """$SUBROUTINES ADVAN13 TOL=6
$MODEL NCOMPARTMENTS=5
$PK
KA = THETA(1)*EXP(ETA(1))
KM = THETA(2)
KB = THETA(3)
{fractions}
$DES
FORMATION = KM*(1 - A(3)/(1 + A(3)))*A(2)
DADT(1) = -KA*A(1)
DADT(2) = KA*A(1) - FORMATION
DADT(3) = -KB*A(3)
DADT(4) = FORMATION - A(4)
DADT(5) = 1 - (1 + A(3))*A(5)
$ERROR
IPRED = A(2)
IF (DVID.EQ.2) IPRED = A(3)
IF (DVID.EQ.3) IPRED = A(4)
IF (DVID.EQ.4) IPRED = A(5)
IF (DVID.EQ.5) IPRED = A(2)*A(3)
Y = IPRED + EPS(1)
$THETA 1 1 1
$OMEGA 1
$SIGMA 1
"""


def load_observations(directory, doses, samples, fractions=""):
    """`doses` are (TIME, CMT, AMT, II, ADDL, SS), and `samples` are (TIME, DVID)."""
    dose_rows = pd.DataFrame(doses, columns=["TIME", "CMT", "AMT", "II", "ADDL", "SS"])
    data = pd.concat([dose_rows, pd.DataFrame(samples, columns=["TIME", "DVID"])]).fillna(0)
    data = data.assign(ID=1, DV=1).sort_values("TIME", kind="stable")
    data.to_csv(directory / "data.csv", index=False)
    header = f"$PROBLEM\n$INPUT {' '.join(data.columns)}\n$DATA data.csv IGNORE=@\n"
    (directory / "run1.ctl").write_text(header + TWO_DRUGS.format(fractions=fractions))
    model = load_model(directory / "run1.ctl")
    return annotate_records(model.problem, model.data).observations


def test_each_endpoint_gets_the_dose_of_its_own_drug(tmp_path):
    doses = [(0, 1, 100, 0, 0, 0), (1, 3, 7, 0, 0, 0), (3, 2, 40, 0, 0, 0), (3, 3, 9, 0, 0, 0)]
    rows = load_observations(tmp_path, doses, [(time, dvid) for time in (2, 5) for dvid in range(1, 6)])
    assert list(rows["last dose"].fillna(-1)) == [100, 7, 100, 7, -1, 40, 9, 40, 9, -1]
    assert list(rows[TIME_AFTER_DOSE]) == [2, 1, 2, 1, 1, 2, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("doses", "fractions", "expected"),
    [
        ([(0, 1, 60, 0, 0, 0), (0, 1, 40, 0, 0, 0)], "", [100, 100]),
        ([(0, 1, 60, 12, 1, 0), (0, 1, 40, 12, 1, 0)], "", [100, 100]),
        ([(0, 1, 60, 12, 1, 0), (12, 1, 40, 0, 0, 0)], "", [60, 100]),
        ([(0, 1, 60, 24, 0, 1), (0, 1, 40, 24, 0, 2)], "", [100, 100]),
        ([(0, 1, 60, 24, 0, 1), (0, 1, 40, 24, 0, 1)], "", [40, 40]),
        ([(0, 1, 60, 0, 0, 0), (0, 2, 40, 0, 0, 0)], "", [100, 100]),
        ([(0, 1, 60, 0, 0, 0), (0, 2, 60, 0, 0, 0)], "F1 = THETA(1)\nF2 = F1", [120, 120]),
        ([(0, 1, 60, 0, 0, 0), (0, 2, 60, 0, 0, 0)], "F1 = THETA(1)\nF2 = 1 - F1", [60, 60]),
    ],
)
def test_simultaneous_doses_are_summed(tmp_path, doses, fractions, expected):
    assert list(load_observations(tmp_path, doses, [(1, 1), (13, 1)], fractions)["last dose"]) == expected


def test_two_half_doses_give_the_analysis_of_the_whole_dose(tmp_path):
    data = bolus.simulate_study(4, noise_scale=0)
    halves = data.loc[data.index.repeat(1 + (data["AMT"] > 0))].assign(AMT=lambda rows: rows["AMT"] / 2)
    result = nmpy.explore(bolus.write_run_files(tmp_path, halves), threads=1)
    table, weights = result.tables["nca_subjects"], data.groupby("ID")["WT"].first().to_numpy()
    assert list(table["dose"]) == [100, 300, 100, 300]
    assert table["CL/F"].to_numpy() == pytest.approx(bolus.CL * weights / 70)
    assert result.tables["doses"].set_index("quantity").loc["doses per subject", "max"] == 1
    rows = bolus.select_observations(data)
    normalised = result.figures["profiles"].axes[2].lines[0].get_ydata()
    assert normalised == pytest.approx((rows["DV"] / rows["DOSE"]).to_numpy())


def test_the_area_starts_at_the_last_zero_before_absorption(tmp_path):
    samples = [(1, time, 0, 0, value) for time, value in [(1, 0), (2, 8), (3, 4), (4, 2), (5, 1)]]
    data = pd.DataFrame([(1, 0, 100, 50, 0), *samples], columns=["ID", "TIME", "AMT", "RATE", "DV"])
    table = nmpy.explore(bolus.write_run_files(tmp_path, data.assign(WT=70)), threads=1).tables[
        "nca_subjects"
    ]
    assert list(table["AUC"]) == pytest.approx([4 + 8 / np.log(2)])
