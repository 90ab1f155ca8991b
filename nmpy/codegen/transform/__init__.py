"""IR-to-IR passes: lowering, differentiation, and assembly of a kernel's routines."""
