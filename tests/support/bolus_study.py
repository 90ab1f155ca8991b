"""A one-compartment study, simulated without nmpy. Its control stream evaluates the true parameters."""

import numpy as np
import pandas as pd

import nmpy

CL, V, OMEGAS, SIGMA = 4.0, 40.0, (0.09, 0.04), 0.01
TIMES = (0.5, 1, 2, 4, 6, 9, 12, 18, 24)

PROPORTIONAL = "Y = F*(1 + EPS(1))"
LOGARITHMIC = "IPRED = LOG(F)\nY = IPRED + EPS(1)"
LIMIT = 0.4
CENSORING = f"""SD = 0.1*F
IF (BLQ.EQ.0) THEN
  F_FLAG = 0
  Y = F*(1 + EPS(1))
ELSE
  F_FLAG = 1
  Y = PHI(({LIMIT} - F)/SD)
ENDIF"""


def compute_concentration(rows, etas=(0, 0)):
    clearance, volume = CL * rows["WT"] / 70 * np.exp(etas[0]), V * np.exp(etas[1])
    return rows["DOSE"] / volume * np.exp(-clearance / volume * rows["TIME"])


def simulate_study(subject_count=40, seed=0, noise_scale=1.0):
    """`noise_scale` scales every random effect."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame([(subject + 1, time) for subject in range(subject_count) for time in (0, *TIMES)])
    data.columns = ["ID", "TIME"]
    subject_indices = data["ID"].to_numpy() - 1
    data["WT"] = random.uniform(50, 90, subject_count).round(1)[subject_indices]
    data["DOSE"] = np.where(subject_indices % 2, 300.0, 100.0)
    data["AMT"] = data["DOSE"].where(data["TIME"] == 0, 0)
    data["BLQ"] = 0
    etas = noise_scale * random.normal(0, np.sqrt(OMEGAS), (subject_count, 2))[subject_indices].T
    errors = noise_scale * random.normal(0, np.sqrt(SIGMA), len(data))
    data["DV"] = (compute_concentration(data, etas) * (1 + errors)).where(data["TIME"] > 0, 0)
    return data


def select_observations(data):
    return data[data["AMT"] == 0].reset_index(drop=True)


def censor_observations(data):
    below = (data["AMT"] == 0) & (data["DV"] < LIMIT)
    return data.assign(BLQ=below.astype(int), DV=data["DV"].mask(below, LIMIT))


def log_transform_dv(data):
    return data.assign(DV=np.log(data["DV"].where(data["AMT"] == 0, 1)))


def write_run_files(
    directory, data, *, error=PROPORTIONAL, cl=CL, omegas=OMEGAS, method="METHOD=1 INTER", label="CL"
):
    data.to_csv(directory / "data.csv", index=False)
    (directory / "run1.ctl").write_text(f"""$PROBLEM {label}
$INPUT {" ".join(data.columns)}
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
CL = THETA(1)*WT/70*EXP(ETA(1))
V = THETA(2)*EXP(ETA(2))
S1 = V
$ERROR
{error}
$THETA (0, {cl}) ; {label}
$THETA (0, {V})
$OMEGA {omegas[0]} ; {label}
$OMEGA {omegas[1]}
$SIGMA {SIGMA}
$ESTIMATION {method} MAXEVAL=0
""")
    return directory / "run1.ctl"


def run_evaluation(directory, data, **options):
    control = write_run_files(directory, data, **options)
    nmpy.run(control, threads=1)
    return control
