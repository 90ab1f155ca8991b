"""The simulation step."""
