"""Inline arithmetic on duals, SIMD vectors and small matrices."""
