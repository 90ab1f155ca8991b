"""The intermediate representation (IR) of abbreviated code, and queries on it."""
