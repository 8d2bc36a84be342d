"""Turns kernels into machine code, and keeps it. Only this package uses numba's internals."""
