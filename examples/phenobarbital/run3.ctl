$PROBLEM Phenobarbital: a first fit, with additive random effects
; Every baby has the same typical clearance (L/h) and volume (L).
$INPUT ID TIME AMT WT APGR DV
$DATA phenobarbital.csv IGNORE=@
$SUBROUTINES ADVAN1

$PK
  CL = THETA(1) + ETA(1)
  V = THETA(2) + ETA(2)
  K = CL/V
  S1 = V

$ERROR
  Y = F + EPS(1)

$THETA
  (0, 0.0047) ; CL
  (0, 0.99)   ; V
$OMEGA
  5.5E-6 ; IIV_CL
  0.04   ; IIV_V
$SIGMA
  25 ; ADD

$ESTIMATION
$COVARIANCE
$TABLE ID TIME AMT WT APGR NOPRINT ONEHEADER FILE=run3.tab
$SCATTERPLOT PRED VS DV UNIT
$SCATTERPLOT RES VS WT
