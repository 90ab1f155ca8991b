"""A depot and a central compartment for each solver, with every parameter taken from the data."""

import pandas as pd

_PK = """$PK
KA=XKA*EXP(ETA(1))
K=XK*EXP(ETA(2))
F1=BIO*EXP(ETA(3))
F2=BIO*EXP(ETA(3))
ALAG1=LAG*EXP(ETA(4))
ALAG2=LAG*EXP(ETA(4))
D1=DUR*EXP(ETA(5))
D2=DUR*EXP(ETA(5))
R1=FLOW*EXP(ETA(6))
R2=FLOW*EXP(ETA(6))
F0=FRAC*EXP(ETA(7))
A_0(2)=INIT*EXP(ETA(8))
S2=VOL
"""
_COMMON_RECORDS = "$ERROR\nY=F+THETA(1)*EPS(1)\n$THETA 1\n$OMEGA (0.1)x8\n$SIGMA 1\n"
_MODEL = "$MODEL COMP=(DEPOT INITIALOFF DEFDOSE) COMP=(CENTRAL DEFOBS NOOFF)\n"
_DES = f"$SUBROUTINES ADVAN13 TOL=10 ATOL=12\n{_MODEL}{_PK}$DES\nDADT(1)=-KA*A(1)\nDADT(2)=KA*A(1)-K*A(2)"

ETA_COUNT = 8
SOLVERS = {
    "closed form": f"$SUBROUTINES ADVAN2\n{_PK}{_COMMON_RECORDS}",
    "ADVAN5": f"$SUBROUTINES ADVAN5\n{_MODEL}{_PK}K12=KA\nK20=K\n{_COMMON_RECORDS}",
    "linear $DES": f"{_DES}\n{_COMMON_RECORDS}",
    "integrator": f"{_DES}/(1+SAT*A(2))\n{_COMMON_RECORDS}",
}
EVENT_ITEMS = dict.fromkeys(["TIME", "DV", "EVID", "AMT", "RATE", "II", "ADDL", "SS", "CMT", "PCMT"], 0)
PARAMETERS = {
    "XKA": 1,
    "XK": 0.1,
    "BIO": 1,
    "LAG": 0,
    "DUR": 1,
    "FLOW": 1,
    "FRAC": 1,
    "INIT": 0,
    "VOL": 1,
    "SAT": 0,
}


def make_dose_record(time, amount=100, **items):
    return {"TIME": time, "EVID": 1, "AMT": amount, "CMT": 2} | items


def make_observation_record(time, **items):
    return {"TIME": time} | items


def make_other_record(time, **items):
    return {"TIME": time, "EVID": 2} | items


def build_data_frame(*subjects, defaults=PARAMETERS, **constants):
    rows = [
        {"ID": subject_id} | EVENT_ITEMS | defaults | constants | record
        for subject_id, records in enumerate(subjects, 1)
        for record in records
    ]
    return pd.DataFrame(rows, dtype=float)
