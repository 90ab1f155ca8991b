$PROBLEM Phenobarbital: additive random effects, with weight
; Based on run3. Clearance and volume are straight lines in weight (kg).
$INPUT ID TIME AMT WT APGR DV
$DATA phenobarbital.csv IGNORE=@
$SUBROUTINES ADVAN1

$PK
  CL = THETA(1) + THETA(3)*WT + ETA(1)
  V = THETA(2) + THETA(4)*WT + ETA(2)
  K = CL/V
  S1 = V

$ERROR
  Y = F + EPS(1)

$THETA
  (0, 0.0027) ; CL_BASE
  (0, 0.7)    ; V_BASE
  (0, 0.0018) ; CL_WT
  (0, 0.5)    ; V_WT
$OMEGA
  7E-6 ; IIV_CL
  0.3  ; IIV_V
$SIGMA
  8 ; ADD

$ESTIMATION
$COVARIANCE
$TABLE ID TIME AMT WT APGR NOPRINT ONEHEADER FILE=run4.tab
$SCATTERPLOT PRED VS DV UNIT
$SCATTERPLOT RES VS WT
