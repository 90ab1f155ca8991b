$PROBLEM Theophylline: one subject
; With no $SIGMA these are single-subject data: ERR(1) is the residual error and $OMEGA its variance.
$INPUT TIME AMT DV
$DATA subject.csv IGNORE=@
$SUBROUTINES ADVAN2

$PK
  KA = THETA(1)
  K = THETA(2)
  S2 = THETA(3)

$ERROR
  Y = F + ERR(1)

$THETA
  (0, 1.7) ; KA
  (0, 0.1) ; K
  (0, 29)  ; V
$OMEGA
  1.2 ; ADD

$ESTIMATION
$COVARIANCE
$TABLE TIME AMT
$SCATTERPLOT PRED VS DV UNIT
