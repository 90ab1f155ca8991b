"""The kernel ABI, and the data and parameters that all threads share."""
