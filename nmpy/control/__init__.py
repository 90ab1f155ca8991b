"""Parses control stream text into records and syntax trees, each with its file, line and column."""
