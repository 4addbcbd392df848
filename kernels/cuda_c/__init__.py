"""Kernels in CUDA C, compiled by CuPy or PyCUDA."""
