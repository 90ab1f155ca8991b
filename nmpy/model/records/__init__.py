"""Readers that convert control records to parameters and step specifications."""
