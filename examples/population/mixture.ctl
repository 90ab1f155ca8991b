$PROBLEM A mixture of slow and fast metabolisers
; The table gives each subject's more likely group, and mixture.phm the probabilities.
$INPUT ID TIME AMT DV
$DATA mixture.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$MIX
  NSPOP = 2
  P(1) = THETA(4)
  P(2) = 1 - THETA(4)

$PK
  TVCL = THETA(1)
  IF (MIXNUM.EQ.1) TVCL = THETA(3)
  CL = TVCL*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V
  GROUP = MIXEST

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  (0, 4)      ; CL_FAST
  (0, 40)     ; V
  (0, 2)      ; CL_SLOW
  (0, 0.5, 1) ; P_SLOW
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.02 ; PROP

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
$TABLE ID GROUP CL FIRSTONLY NOAPPEND NOPRINT ONEHEADER FILE=mixture.tab
