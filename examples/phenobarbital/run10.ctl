$PROBLEM Phenobarbital: the final model
; Based on run8, without the two intercepts.
$INPUT ID TIME AMT WT APGR DV
$DATA phenobarbital.csv IGNORE=@
$SUBROUTINES ADVAN1

$PK
  TVCL = THETA(1) + THETA(3)*WT
  TVV = THETA(2) + THETA(4)*WT
  IF (APGR.LE.2) TVV = TVV*THETA(5)
  CL = TVCL*(1 + ETA(1))
  V = TVV*(1 + ETA(2))
  K = CL/V
  S1 = V

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  0 FIX       ; CL_BASE
  0 FIX       ; V_BASE
  (0, 0.0018) ; CL_WT
  (0, 0.43)   ; V_WT
  1           ; V_APGR
$OMEGA
  0.25 ; IIV_CL
  0.25 ; IIV_V
$SIGMA
  0.04 ; PROP

$ESTIMATION PRINT=1
$COVARIANCE
$TABLE ID TIME AMT WT APGR NOPRINT ONEHEADER FILE=run10.tab
$SCATTERPLOT PRED VS DV UNIT
$SCATTERPLOT WRES VS (PRED, WT, APGR)
