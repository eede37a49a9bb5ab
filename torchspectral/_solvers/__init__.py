"""Numerical solvers. They take plain tensors and know nothing of autograd."""
