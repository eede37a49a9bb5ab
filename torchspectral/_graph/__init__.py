"""Graphs: conversion, checks and cached topology."""

from .convert import GraphLike, as_graph, read_graph
from .dense_graph import DenseGraph
from .dense_topology import DenseTopology, Structure
from .graph import Graph
from .segments import Segments
from .topology import Topology

__all__ = [
    "DenseGraph",
    "DenseTopology",
    "Graph",
    "GraphLike",
    "Segments",
    "Structure",
    "Topology",
    "as_graph",
    "read_graph",
]
