$PROBLEM Combined residual error
; Proportional at high concentrations, with a floor at low ones.
$INPUT ID TIME AMT DROP DROP DV DROP DROP DROP
$DATA errors.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = F*(1 + EPS(1)) + EPS(2)

$THETA
  (0, 4)  ; CL
  (0, 40) ; V
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.02  ; PROP
  0.005 ; ADD

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
