$PROBLEM Additive residual error
; The error has the same size at every concentration.
$INPUT ID TIME AMT DV DROP DROP DROP DROP DROP
$DATA errors.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = F + EPS(1)

$THETA
  (0, 4)  ; CL
  (0, 40) ; V
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.02 ; ADD

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
