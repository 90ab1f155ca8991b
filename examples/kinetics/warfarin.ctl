$PROBLEM Warfarin and the turnover of prothrombin complex activity
; CMT 2 holds the concentrations (mg/L) and CMT 3 the activity (% of normal).
$INPUT ID TIME AMT CMT DV
$DATA warfarin.csv IGNORE=@
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(DEPOT DEFDOSE) COMP=(CENTRAL DEFOBS) COMP=(PCA)

$PK
  KA = THETA(1)
  CL = THETA(2)*EXP(ETA(1))
  V = THETA(3)*EXP(ETA(2))
  BASE = THETA(4)*EXP(ETA(3))
  KOUT = THETA(5)
  IC50 = THETA(6)*EXP(ETA(4))
  S2 = V
  A_0(3) = BASE

$DES
  CONC = A(2)/V
  DADT(1) = -KA*A(1)
  DADT(2) = KA*A(1) - CL*CONC
  DADT(3) = KOUT*(BASE*IC50/(IC50 + CONC) - A(3)) ; warfarin slows the synthesis

$ERROR
  IF (CMT.EQ.3) THEN
    Y = F + EPS(2)
  ELSE
    Y = F*(1 + EPS(1))
  ENDIF

$THETA
  (0, 0.7)  ; KA
  (0, 0.1)  ; CL
  (0, 10)   ; V
  (0, 90)   ; BASE
  (0, 0.04) ; KOUT
  (0, 1.5)  ; IC50
$OMEGA
  0.1  ; IIV_CL
  0.1  ; IIV_V
  0.02 ; IIV_BASE
  0.1  ; IIV_IC50
$SIGMA
  0.02 ; PROP
  25   ; ADD_PCA

$ESTIMATION METHOD=CONDITIONAL INTERACTION
$COVARIANCE
