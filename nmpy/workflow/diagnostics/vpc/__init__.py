"""Visual predictive checks."""
