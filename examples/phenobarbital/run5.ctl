$PROBLEM Phenobarbital: the base model, with proportional random effects
; Model building starts here, with no covariates.
$INPUT ID TIME AMT WT APGR DV
$DATA phenobarbital.csv IGNORE=@
$SUBROUTINES ADVAN1

$PK
  TVCL = THETA(1)
  TVV = THETA(2)
  CL = TVCL*(1 + ETA(1))
  V = TVV*(1 + ETA(2))
  K = CL/V
  S1 = V

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  (0, 0.0105) ; CL
  (0, 1.05)   ; V
$OMEGA
  0.25 ; IIV_CL
  0.25 ; IIV_V
$SIGMA
  0.04 ; PROP

$ESTIMATION
$TABLE ID TIME AMT WT APGR NOPRINT ONEHEADER FILE=run5.tab
$SCATTERPLOT PRED VS DV UNIT
$SCATTERPLOT RES VS ID
$SCATTERPLOT WRES VS (PRED, WT, APGR)
