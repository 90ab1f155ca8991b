"""The goodness-of-fit report of a fitted model."""
