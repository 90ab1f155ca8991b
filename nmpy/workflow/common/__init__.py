"""Shared workflow code: model loading, result pages, plots and batches of refits."""
