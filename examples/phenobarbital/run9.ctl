$PROBLEM Phenobarbital: an additive residual error instead
; Based on run8.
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
  Y = F + EPS(1)

$THETA
  (0, 0.0027) ; CL_BASE
  (0, 0.7)    ; V_BASE
  (0, 0.0018) ; CL_WT
  (0, 0.43)   ; V_WT
  (0, 1)      ; V_APGR
$OMEGA
  0.25 ; IIV_CL
  0.25 ; IIV_V
$SIGMA
  8 ; ADD

$ESTIMATION
$TABLE ID TIME AMT WT APGR NOPRINT ONEHEADER FILE=run9.tab
$SCATTERPLOT PRED VS DV UNIT
$SCATTERPLOT WRES VS (PRED, WT, APGR)
