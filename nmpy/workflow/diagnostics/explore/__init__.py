"""Exploratory analysis of a data set before estimation."""
