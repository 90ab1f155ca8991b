$PROBLEM Phenobarbital: check the corrected data
; With no $ESTIMATION, the table's predictions come from the rough values below.
$INPUT ID TIME AMT WT APGR DV
$DATA phenobarbital.csv IGNORE=@
$SUBROUTINES ADVAN1

$PK
  K = THETA(1)
  S1 = THETA(2)*(1 + ETA(1))

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  0.0057 FIX ; K
  1.44 FIX   ; V
$OMEGA
  0.25 ; IIV_V
$SIGMA
  0.04 ; PROP

$TABLE ID TIME AMT WT APGR
$SCATTERPLOT (DV, AMT, WT, APGR) VS ID
