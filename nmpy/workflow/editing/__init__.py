"""Edits of control-stream text: new initial estimates and covariate effects."""
