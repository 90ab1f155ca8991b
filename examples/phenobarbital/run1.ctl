$PROBLEM Phenobarbital: check a data file that has two typing errors
; CHECKOUT computes no predictions. Look for the one stray point in each plot.
$INPUT ID TIME AMT WT APGR DV
$DATA mistyped.csv IGNORE=@ CHECKOUT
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

$SCATTERPLOT (DV, AMT) VS ID
