"""The GPU ladder, in numba.cuda."""
