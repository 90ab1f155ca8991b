"""The FO, FOCE and Laplace estimation methods."""
