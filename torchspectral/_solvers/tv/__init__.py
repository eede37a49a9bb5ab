"""Solvers of the TV prox."""
