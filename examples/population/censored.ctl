$PROBLEM Concentrations below the limit of quantification (method M3)
; A record with BLQ=1 adds the probability that its concentration lies below the limit.
$INPUT ID TIME AMT BLQ DV
$DATA censored.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  LOQ = 0.25
  SD = THETA(3)*F
  IF (BLQ.EQ.0) THEN
    F_FLAG = 0
    Y = F + SD*EPS(1)
  ELSE
    F_FLAG = 1
    Y = PHI((LOQ - F)/SD)
  ENDIF

$THETA
  (0, 4)   ; CL
  (0, 40)  ; V
  (0, 0.2) ; PROP_SD
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  1 FIX ; UNIT

$ESTIMATION METHOD=CONDITIONAL INTERACTION LAPLACIAN
$COVARIANCE
