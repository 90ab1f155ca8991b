"""Small models, each as a control stream and as the mean and covariance of one subject's data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from support.objective_reference import METHODS, compute_reference_objective

TIMES = np.array([0.5, 1, 2.5, 4, 7, 11])


@dataclass(frozen=True, eq=False)
class ObjectiveExample:
    text: str
    frame: pd.DataFrame
    moments: object  # from a subject's columns and ETAs to the mean and the covariance
    omega: np.ndarray

    def make_control_text(self, method, options="MAXEVAL=0"):
        return f"{self.text}$ESTIMATION {METHODS[method]} {options}\n"

    def compute_objectives(self, method):
        return np.array(
            [self._compute_subject_objective(method, rows) for rows in split_subjects(self.frame)]
        )

    def _compute_subject_objective(self, method, rows):
        return compute_reference_objective(
            method,
            rows["DV"],
            lambda eta: self.moments(rows, eta)[0],
            lambda eta: self.moments(rows, eta)[1],
            self.omega,
        )


def split_subjects(frame):
    observed = frame[frame.AMT == 0] if "AMT" in frame else frame
    return [{name: rows[name].to_numpy() for name in rows} for _, rows in observed.groupby("ID", sort=False)]


def make_study_data(count=4, **columns):
    """Concentrations that fall from about 10 at a rate of about 0.2."""
    random = np.random.default_rng(31)
    concentrations = 10 * np.exp(
        random.normal(0, 0.25, (count, 1)) - random.uniform(0.12, 0.3, (count, 1)) * TIMES
    )
    observed = concentrations * random.normal(1, 0.1, concentrations.shape)
    numbers = np.repeat(np.arange(1, count + 1), len(TIMES))
    columns = {name: np.resize(values, len(numbers)) for name, values in columns.items()}
    return pd.DataFrame({"ID": numbers, "TIME": np.tile(TIMES, count), "DV": observed.ravel(), **columns})


_ASSAYS = """$PRED
CL=THETA(1)*(WT/70)**THETA(3)*EXP(ETA(1))
V=THETA(2)*EXP(ETA(2))
BIO=EXP(ETA(3))
IF (OCC.EQ.2) BIO=EXP(ETA(4))
C=100*BIO/V*EXP(-CL/V*TIME)
Y=C*(1+(1-TYPE)*EPS(1)+TYPE*EPS(2))+THETA(4)*EXP(ETA(5))*EPS(3)
$THETA 2 10 0.75 0.2
$OMEGA BLOCK(2) 0.1 0.03 0.08
$OMEGA BLOCK(1) 0.02
$OMEGA BLOCK SAME
$OMEGA {}
$SIGMA BLOCK(2) 0.02 0.008 0.03
$SIGMA 1
"""
_OMEGA = block_diag([[0.1, 0.03], [0.03, 0.08]], 0.02, 0.02, 0.05)


def _compute_assay_moments(rows, eta):
    clearance, volume = 2 * (rows["WT"] / 70) ** 0.75 * np.exp(eta[0]), 10 * np.exp(eta[1])
    mean = 100 / volume * np.exp(eta[1 + rows["OCC"]] - clearance / volume * rows["TIME"])
    noise = np.full(len(mean), 0.2 * np.exp(eta[4:].sum()))
    h = np.column_stack([mean * (1 - rows["TYPE"]), mean * rows["TYPE"], noise])
    groups = rows.get("L2", rows["TIME"])
    return mean, h @ block_diag([[0.02, 0.008], [0.008, 0.03]], 1) @ h.T * (groups == groups[:, None])


def make_assay_data(count=4):
    """The second subject's weight changes, and the first has only one occasion."""
    weights = [60] * 6 + [70, 70, 75, 80, 80, 90] + [85] * 6
    return make_study_data(count, WT=weights, OCC=[1] * 9 + [2] * 3 + [1, 1, 1, 2, 2, 2], TYPE=[0, 1])


_AUTOCORRELATED = """$ABBREVIATED DECLARE T(NO), INTEGER I, DOWHILE J
$PRED
IF (NEWIND.NE.2) I=0
I=I+1
T(I)=TIME
J=1
DO WHILE (J.LE.I)
  CORRL2(J,1)=EXP(-THETA(3)*(TIME-T(J)))
  J=J+1
ENDDO
IF (ICALL.EQ.4) CALL SIMEPS(EPS)
C=THETA(1)*EXP(ETA(1)-THETA(2)*TIME)
Y=C+C*EPS(1)
$THETA 10 0.2 0.6
$OMEGA 0.1
$SIGMA 0.04
"""


def _compute_autocorrelated_moments(rows, eta):
    time = rows["TIME"]
    mean = 10 * np.exp(eta[0] - 0.2 * time)
    return mean, 0.04 * np.outer(mean, mean) * np.exp(-0.6 * abs(time - time[:, None]))


_CARRIED = """$PRED
IF (NEWIND.EQ.0) HALF=LOG(2)/THETA(2)
IF (NEWIND.NE.2) THEN
  C=THETA(1)*EXP(ETA(1))
  LAST=0
ENDIF
C=C*0.5**((TIME-LAST)/HALF*EXP(ETA(2)))
LAST=TIME
W=SQRT(SIGMA(1,1)*C*C+SIGMA(2,2))
Y=C*EXP(-OMEGA(1,1)/2)+W*EPS(3)
$THETA 10 0.2
$OMEGA 0.1 0.06
$SIGMA 0.02 0.05 1 FIX
"""


def _compute_carried_moments(rows, eta):
    concentration = 10 * np.exp(eta[0] - 0.2 * np.exp(eta[1]) * rows["TIME"])
    return concentration * np.exp(-0.05), np.diag(0.02 * concentration**2 + 0.05)


ORAL_CODE = """$SUBROUTINES ADVAN2 TRANS2
$PK
CL=THETA(1)*(WT/70)**THETA(4)*EXP(ETA(1))
V=THETA(2)*EXP(ETA(2))
KA=THETA(3)
ALAG1=THETA(5)*EXP(ETA(3))
S2=V
$ERROR
Y=F*THETA(6)+SQRT(THETA(7)**2+F*F)*EPS(1)
$THETA (0,2) (0,10) (0,4) 0.75 (0,0.1) 1.1 (0,1.5)
$OMEGA BLOCK(2) 0.1 0.03 0.08
$OMEGA 0.04
$SIGMA 0.03
"""


def _compute_oral_moments(rows, eta):
    volume, elapsed_time = 10 * np.exp(eta[1]), rows["TIME"] - 0.1 * np.exp(eta[2])
    k = 2 * (rows["WT"] / 70) ** 0.75 * np.exp(eta[0]) / volume
    slow, fast = (np.exp(-rate * elapsed_time) / (1 - np.exp(-rate * 24)) for rate in (k, 4))
    concentration = 100 / volume * 4 / (4 - k) * (slow - fast)
    return 1.1 * concentration, np.diag(0.03 * (1.5**2 + concentration**2))


def add_dose_records(frame, **items):
    doses = frame.groupby("ID").head(1).assign(TIME=0, DV=0, **items)
    return pd.concat([doses, frame]).fillna(0).sort_values(["ID", "TIME"], ignore_index=True)


def make_oral_data(weights):
    return add_dose_records(make_study_data(WT=weights), AMT=100, SS=1, II=24)


EXAMPLES = {
    "occasions": ObjectiveExample(_ASSAYS.format(0.05), make_assay_data(), _compute_assay_moments, _OMEGA),
    "OMEGA fixed at 0": ObjectiveExample(
        _ASSAYS.format("0 FIX"), make_assay_data(), _compute_assay_moments, _OMEGA[:4, :4]
    ),
    "L2": ObjectiveExample(
        _ASSAYS.format(0.05),
        make_assay_data().assign(L2=[1, 1, 2, 3, 3, 3] * 4),
        _compute_assay_moments,
        _OMEGA,
    ),
    "CORRL2": ObjectiveExample(
        _AUTOCORRELATED, make_study_data(), _compute_autocorrelated_moments, np.array([[0.1]])
    ),
    "carried variables and variances in code": ObjectiveExample(
        _CARRIED, make_study_data(), _compute_carried_moments, np.diag([0.1, 0.06])
    ),
    "oral": ObjectiveExample(
        ORAL_CODE,
        make_oral_data([60] * 6 + [85] * 6),
        _compute_oral_moments,
        block_diag(_OMEGA[:2, :2], 0.04),
    ),
}

# KIND is 0 for a plain observation, 1 for one below LIMIT, 2 for one known to lie between LIMIT and 14,
# and 3 for a count.
LIKELIHOODS = """$PRED
C=THETA(1)*EXP(ETA(1)-THETA(2)*TIME)
W=THETA(3)+0.1*C
F_FLAG=0
YLO=-1000
YUP=1000
Y=C+W*EPS(1)
IF (KIND.EQ.1) THEN
  F_FLAG=1
  Y=PHI((LIMIT-C)/W)
ELSE IF (KIND.EQ.2) THEN
  YLO=LIMIT
  YUP=14
ELSE IF (KIND.EQ.3) THEN
  F_FLAG=2
  Y=-2*(DV*LOG(C)-C-GAMLN(DV+1))
ENDIF
$THETA 10 0.2 0.3
$OMEGA 0.1
$SIGMA 1
$ESTIMATION METHOD=1 LAPLACE INTERACTION MAXEVAL=0
"""
_BASE_DATA = make_study_data(LIMIT=3)
LIKELIHOOD_DATA = {
    "M3": _BASE_DATA.assign(KIND=1 * (_BASE_DATA.DV < 3)),
    "YLO and YUP": _BASE_DATA.assign(KIND=2)[_BASE_DATA.DV.between(3, 14)],
    "counts": _BASE_DATA.assign(KIND=3, DV=_BASE_DATA.DV.round()),
}

MIXTURE = """$PRED
IF (MIXNUM.EQ.1) THEN
  K=THETA(2)*EXP(ETA(2))
ELSE
  K=THETA(3)*EXP(ETA(3))
ENDIF
EST=MIXEST
NUM=MIXNUM
C=THETA(1)*EXP(ETA(1)-K*TIME)
Y=C+C*EPS(1)
$MIX
NSPOP=2
P(1)=THETA(4)
P(2)=1-THETA(4)
$THETA 10 0.14 0.27 (0,0.3,1)
$OMEGA 0.1 0.03 0.05
$SIGMA 0.02
"""
