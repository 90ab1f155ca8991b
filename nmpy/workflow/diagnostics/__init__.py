"""Diagnostics of one model: the `explore`, `report`, `vpc` and `validate` commands."""
