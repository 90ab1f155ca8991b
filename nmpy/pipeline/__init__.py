"""The order of a run: loading each problem's inputs, executing its steps and recording the results."""
