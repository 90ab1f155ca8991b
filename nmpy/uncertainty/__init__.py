"""Parameter uncertainty: the covariance step."""
