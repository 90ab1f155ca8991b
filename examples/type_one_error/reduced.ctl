$PROBLEM Type I error of the likelihood-ratio test: the model without a group effect
; Both streams have the same seed and true values, so they fit the same 200 simulated trials.
; REPL makes 20 subjects of each one in the design.
$INPUT ID TIME AMT GROUP DV
$DATA design.csv REPL=20 IGNORE=@
$SUBROUTINES ADVAN1 TRANS2

$PK
  CL = THETA(1)*THETA(3)**GROUP*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  S1 = V

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  (0, 5)  ; CL
  (0, 50) ; V
  1 FIX   ; CL_RATIO
$OMEGA
  0.09 ; IIV_CL
  0.09 ; IIV_V
$SIGMA
  0.04 ; PROP

$SIMULATION (20240611) SUBPROBLEMS=200
$ESTIMATION METHOD=ZERO
$ESTIMATION METHOD=CONDITIONAL INTERACTION
