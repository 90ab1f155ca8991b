"""Two models whose data select the failure, so that many tests share two kernels."""

PRED = """$PROBLEM
$INPUT ID DV CASE X MDV
$DATA d.csv
$ABBR DECLARE B(2) INTEGER I
$PRED
IF (CASE == 1) EXIT 1 7
Z = 0
DO WHILE (CASE == 2)
Z = Z + 1
ENDDO
I = 1
IF (CASE == 3) I = X
B(I) = 1
SHOWN = SQRT(X)
IF (CASE == 4) Z = LOG(X)
MU = THETA(1) + ETA(1) + Z*B(1)
F_FLAG = 0
IF (CASE == 5) THEN
F_FLAG = 1
Y = MU - X
ELSE IF (CASE /= 6) THEN
Y = MU + X*EPS(1)
ENDIF
$THETA 2
$OMEGA 1
$SIGMA 1
"""
ODE = """$PROBLEM
$INPUT ID TIME AMT RATE SS II ADDL DV WT BIO LAG DUR VOL GROW WAVE
$DATA d.csv
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=CENTRAL
$PK
K = THETA(1)*EXP(ETA(1))*SQRT(WT)
F1 = BIO
ALAG1 = LAG
D1 = DUR
IF (VOL >= 0) S1 = VOL
$DES
DADT(1) = GROW*A(1)**2 - K*A(1) + 1E9*SIN(WAVE*T)
$ERROR
Y = F + F*EPS(1)
$THETA 0.1
$OMEGA 1
$SIGMA 1
"""
EVALUATION = "$ESTIMATION METHOD=1 LAPLACE MAXEVAL=0\n"
_DEFAULT_ITEMS = {"ID": 8, "WT": 1, "BIO": 1, "DUR": 1, "VOL": 1}


def format_event_record(**items):
    labels = ODE.splitlines()[1].split()[1:]
    return ",".join(str((_DEFAULT_ITEMS | items).get(label, 0)) for label in labels) + "\n"


def write_model(directory, text, data):
    (directory / "d.csv").write_text(data)
    (directory / "m.ctl").write_text(text)
    return directory / "m.ctl"
