"""Static analyses of a model's IR: data flow, invariants, switches and mu references."""
