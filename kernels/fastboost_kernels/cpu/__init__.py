"""The CPU back end, on Numba."""
