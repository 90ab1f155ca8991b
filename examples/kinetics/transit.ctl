$PROBLEM Absorption through a chain of transit compartments
; All four transfers have the same rate, so MTT is the mean time to reach the blood.
$INPUT ID TIME AMT DV
$DATA transit.csv IGNORE=@
$SUBROUTINES ADVAN5
$MODEL COMP=(DEPOT DEFDOSE) COMP=(TRANSIT1) COMP=(TRANSIT2) COMP=(TRANSIT3) COMP=(CENTRAL DEFOBS)

$PK
  MTT = THETA(1)*EXP(ETA(1))
  CL = THETA(2)*EXP(ETA(2))
  V = THETA(3)*EXP(ETA(3))
  K12 = 4/MTT
  K23 = K12
  K34 = K12
  K45 = K12
  K50 = CL/V
  S5 = V

$ERROR
  Y = F*(1 + EPS(1)) + EPS(2)

$THETA
  (0, 1.5) ; MTT
  (0, 4)   ; CL
  (0, 40)  ; V
$OMEGA
  0.1 ; IIV_MTT
  0.1 ; IIV_CL
  0.1 ; IIV_V
$SIGMA
  0.02  ; PROP
  0.001 ; ADD

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
