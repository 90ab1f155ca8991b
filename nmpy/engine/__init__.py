"""The compiled engine: event processing, solvers and subject likelihoods. It runs without the GIL."""
