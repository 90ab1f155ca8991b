$PROBLEM Target-mediated disposition of an antibody
; Binding takes seconds and elimination weeks, so the system is stiff. Units are nmol, L and days.
; DV is the logarithm of free drug (CMT 1) or of total target (CMT 2).
$INPUT ID TIME AMT CMT DV
$DATA target_mediated.csv IGNORE=@
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(DRUG DEFDOSE DEFOBS) COMP=(TARGET) COMP=(COMPLEX)

$PK
  CL = THETA(1)*EXP(ETA(1))
  V = THETA(2)*EXP(ETA(2))
  BASE = THETA(3)*EXP(ETA(3))
  KDEG = THETA(4)
  KINT = THETA(5)
  KON = 100 ; both binding constants are known from the laboratory
  KOFF = 50
  A_0(2) = BASE

$DES
  BINDING = KON*A(1)/V*A(2) - KOFF*A(3)
  DADT(1) = -CL/V*A(1) - BINDING*V
  DADT(2) = KDEG*(BASE - A(2)) - BINDING
  DADT(3) = BINDING - KINT*A(3)

$ERROR
  LEVEL = A(1)/V
  IF (CMT.EQ.2) LEVEL = A(2) + A(3)
  Y = LOG(LEVEL) + EPS(1)

$THETA
  (0, 0.2) ; CL
  (0, 4)   ; V
  (0, 1.5) ; BASE
  (0, 0.8) ; KDEG
  (0, 0.3) ; KINT
$OMEGA
  0.1 ; IIV_CL
  0.1 ; IIV_V
  0.1 ; IIV_BASE
$SIGMA
  0.04 ; LOG

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
