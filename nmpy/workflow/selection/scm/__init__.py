"""Stepwise covariate modelling."""
