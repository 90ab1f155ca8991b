"""Integration of several samples at once, one per SIMD lane."""
