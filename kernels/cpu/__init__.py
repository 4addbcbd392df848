"""The CPU ladder, in Numba."""
