"""Graphs: conversion, checks and cached topology."""

from .convert import GraphLike, as_graph
from .graph import Graph
from .segments import Segments
from .topology import Topology

__all__ = ["Graph", "GraphLike", "Segments", "Topology", "as_graph"]
