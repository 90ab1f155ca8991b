"""Parses abbreviated code and the records that configure it."""
