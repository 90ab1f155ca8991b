$PROBLEM Additive error on log-transformed concentrations
; DV is the logarithm, so this objective cannot be compared with that of an untransformed fit.
$INPUT ID TIME AMT DROP DROP DROP DROP DV DROP
$DATA errors.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = LOG(F) + EPS(1)

$THETA
  (0, 4)  ; CL
  (0, 40) ; V
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.02 ; LOG

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
