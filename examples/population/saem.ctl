$PROBLEM Two compartments by SAEM, then importance sampling
; SAEM finds the estimates. IMP with EONLY=1 keeps them, and gives the objective and standard errors.
$INPUT ID TIME AMT DV
$DATA saem.csv IGNORE=@
$SUBROUTINES ADVAN3 TRANS4

$PK
  MU_1 = LOG(THETA(1))
  MU_2 = LOG(THETA(2))
  MU_3 = LOG(THETA(3))
  MU_4 = LOG(THETA(4))
  CL = EXP(MU_1 + ETA(1))
  V1 = EXP(MU_2 + ETA(2))
  Q = EXP(MU_3 + ETA(3))
  V2 = EXP(MU_4 + ETA(4))
  S1 = V1

$ERROR
  Y = F*(1 + EPS(1))

$THETA
  (0, 4)  ; CL
  (0, 15) ; V1
  (0, 8)  ; Q
  (0, 40) ; V2
$OMEGA
  0.2 ; IIV_CL
  0.2 ; IIV_V1
  0.2 ; IIV_Q
  0.2 ; IIV_V2
$SIGMA
  0.04 ; PROP

$ESTIMATION METHOD=SAEM INTERACTION NBURN=500 NITER=300 ISAMPLE=2 SEED=1 PRINT=50
$ESTIMATION METHOD=IMP INTERACTION EONLY=1 NITER=5 ISAMPLE=1000 PRINT=1
$COVARIANCE
