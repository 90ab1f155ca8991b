$PROBLEM Residual error as a power of the prediction
; A power of 0 is the additive model, and 1 the proportional one.
$INPUT ID TIME AMT DROP DROP DROP DV DROP DROP
$DATA errors.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = F + F**THETA(3)*EPS(1)

$THETA
  (0, 4)  ; CL
  (0, 40) ; V
  0.8     ; POWER
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.02 ; SCALE

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
