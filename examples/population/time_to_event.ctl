$PROBLEM Time to an event, with a Weibull hazard that the dose lowers
; One record a subject: DV is 1 for an event at TIME, and 0 if follow-up ended first.
$INPUT ID TIME DOSE DV
$DATA time_to_event.csv IGNORE=@

$PRED
  SCALE = THETA(1)*EXP(ETA(1))
  SHAPE = THETA(2)
  CUMHAZ = (TIME/SCALE)**SHAPE*EXP(THETA(3)*DOSE/100)
  Y = EXP(-CUMHAZ)
  IF (DV.EQ.1) Y = CUMHAZ*SHAPE/TIME*EXP(-CUMHAZ)

$THETA
  (0, 20) ; SCALE
  (0, 1)  ; SHAPE
  -0.1    ; LOG_HR_100MG
$OMEGA
  0 FIX ; IIV_SCALE

$ESTIMATION METHOD=CONDITIONAL LAPLACIAN LIKELIHOOD
$COVARIANCE
