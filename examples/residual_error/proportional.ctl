$PROBLEM Proportional residual error
; The error has a constant coefficient of variation.
$INPUT ID TIME AMT DROP DV DROP DROP DROP DROP
$DATA errors.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  (0, 4)  ; CL
  (0, 40) ; V
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.04 ; PROP

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
