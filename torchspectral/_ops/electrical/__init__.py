"""Solves, label propagation and resistances."""
