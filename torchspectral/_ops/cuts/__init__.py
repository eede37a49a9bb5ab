"""Cuts, clusterings and their bounds."""
