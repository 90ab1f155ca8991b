"""Results derived from a fit: table columns, residuals and shrinkage."""
