"""Per-subject sampling tasks for the expectation step of the EM methods."""
