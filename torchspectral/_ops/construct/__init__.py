"""Graphs from points, images and other graphs."""
