"""Diffusions, filters and rankings."""
