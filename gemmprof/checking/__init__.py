"""Operands, the right answer, tolerances, and what a mismatch means."""
