"""Graphs: conversion, checks and cached topology."""

from .convert import GraphLike, as_graph
from .graph import Graph
from .segments import Members
from .topology import Topology

__all__ = ["Graph", "GraphLike", "Members", "Topology", "as_graph"]
