$PROBLEM Clearance that varies between three occasions
; Each occasion starts with a reset and a dose (EVID 4). SAME gives its ETAs one variance.
$INPUT ID OCC TIME EVID AMT DV
$DATA occasions.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$ABBREVIATED REPLACE ETA(OCC)=ETA(3,4,5)

$PK
  CL = THETA(1)*EXP(ETA(1) + ETA(OCC))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  (0, 4)  ; CL
  (0, 40) ; V
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
$OMEGA BLOCK(1)
  0.02 ; IOV_CL
$OMEGA BLOCK(1) SAME(2)
$SIGMA
  0.02 ; PROP

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
