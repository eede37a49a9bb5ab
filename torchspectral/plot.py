"""Pictures, with matplotlib. All but `frames` draw on `ax` if it is given. Each returns its axes."""

from typing import Any

import numpy as np
import torch

from ._autograd.weights import merged_weight
from ._compat import eager
from ._extras import needs
from ._graph import Graph, GraphLike, as_graph, checks, read_graph
from ._graph.grid import Grid
from ._ops.cuts.values import Objective, level_values, node_sizes
from ._ops.embedding.eigenmaps import spectral_embedding
from ._ops.normalize import require_undirected
from ._ops.parts import detached, require_lone

with needs("plot"):
    from matplotlib import pyplot
    from matplotlib.collections import LineCollection

_MAX_DRAWN_EDGES = 50_000


def _array(name: str, value: Any) -> np.ndarray:
    if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
        value = torch.stack(list(value))
    value = checks.tensor(name, value.to_dense() if isinstance(value, torch.Tensor) else value)
    return (value.double() if value.is_floating_point() else value).numpy(force=True)


def _axes(ax: Any, **settings: Any) -> Any:
    ax = pyplot.subplots(figsize=(4.5, 3.4), layout="constrained")[1] if ax is None else ax
    ax.set(**settings)
    return ax


def _colours(values: np.ndarray, style: dict[str, Any]) -> dict[str, Any]:
    """Classes get distinct colours, and a signal of both signs is white at 0. The caller's style comes first."""
    values = values[np.isfinite(values)]
    return style if "norm" in style or not values.size else {**_scale(values), **style}


def _scale(values: np.ndarray) -> dict[str, Any]:
    if values.dtype.kind != "f":
        return (
            {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
            if 0 <= values.min() <= values.max() < 10
            else {"cmap": "turbo"}
        )
    limit = abs(values).max()
    if values.min() < 0 < values.max():
        return {"cmap": "coolwarm", "vmin": -limit, "vmax": limit}
    return {"cmap": "viridis", "vmin": values.min(), "vmax": values.max()}


def _scatter(ax: Any, points: np.ndarray, values: np.ndarray | None, style: dict[str, Any]) -> Any:
    if values is not None and values.shape not in ((len(points),), (len(points), 1)):
        raise ValueError(f"the colours must have shape ({len(points)},), one per node; got {values.shape}")
    colours = {} if values is None else {"c": values.ravel(), **_colours(values, style)}
    return ax.scatter(
        *points[:, :2].T, **{"s": np.clip(8000 / len(points), 2, 80), "linewidths": 0, **colours, **style}
    )


@torch.no_grad()
def _embedded(g: Graph) -> torch.Tensor:
    return spectral_embedding(g, 2)


def _positions(g: Graph, pos: Any) -> np.ndarray:
    pos = _embedded(g) if pos is None else list(pos.values()) if isinstance(pos, dict) else pos
    points = _array("pos", g._rows("pos", checks.tensor("pos", pos).to(g.device)))
    if points.shape[1] < 2:
        raise ValueError(f"pos must have two columns, got {points.shape[1]}")
    return points[:, :2]


@eager
def signal(
    g: GraphLike | Grid, x: Any = None, pos: Any = None, *, ax: Any = None, colorbar: bool = True, **style: Any
) -> Any:
    """The nodes coloured by x, at `pos` or else at its spectral embedding; or an image on a `Grid`."""
    ax, values = _axes(ax, xticks=[], yticks=[]), None if x is None else _array("x", x)
    if isinstance(g, Grid):
        if values is None or len(g.shape) != 2 or values.shape not in (g.shape, (*g.shape, 1), (g.num_nodes,)):
            raise ValueError(f"x must be one channel in the shape of the grid, which must have two dimensions: {g}")
        shown = ax.imshow(values.reshape(g.shape), **_colours(values, style))
    else:
        g = read_graph(g)
        if values is not None and (g._view is not None or len(g._node_shape) > 1):
            values = _array("x", g._rows("x", values))
        points, present = _positions(g, pos), merged_weight(g)[0] > 0
        ends = g._topology.ends[:, present].numpy(force=True).T
        ax.add_collection(
            LineCollection(
                points[ends[:: len(ends) // _MAX_DRAWN_EDGES + 1]].tolist(), colors="0.75", linewidths=0.4, zorder=0
            )
        )
        shown = _scatter(ax, points, values, style)
    if colorbar and values is not None and values.dtype.kind == "f":
        ax.figure.colorbar(shown, ax=ax, shrink=0.8)
    return ax


def embedding(vectors: Any, labels: Any = None, *, ax: Any = None, **style: Any) -> Any:
    """The first two columns of `(n, k)` vectors, coloured by classes or by a signal."""
    points = _array("vectors", vectors)
    if points.ndim != 2 or points.shape[1] < 2:
        raise ValueError(f"vectors must have shape (n, k) with k of at least 2; got {points.shape}")
    _scatter(ax := _axes(ax, xticks=[], yticks=[]), points, None if labels is None else _array("labels", labels), style)
    return ax


def spectrum(values: Any, *, ax: Any = None, **style: Any) -> Any:
    """Eigenvalues, or a TV spectrum, against their number from 1."""
    heights, ax = _array("values", values), _axes(ax, xlabel="number", ylabel="value")
    ax.plot(np.arange(1, len(heights) + 1), heights, **{"marker": "o", "markersize": 4, **style})
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax


@eager
def sweep(g: GraphLike, score: Any, objective: Objective = "conductance", *, ax: Any = None, **style: Any) -> Any:
    """The objective of each level set `score > t` against its size, with a dot on the best."""
    g = require_lone(require_undirected(read_graph(g)))
    column, g = g._column("score", _array("score", score)).double(), detached(g)
    values = _array(
        "score", level_values(g._topology, objective, merged_weight(g)[0], node_sizes(g, objective), column)[0]
    )
    sizes, levels = np.arange(len(values))[::-1], np.isfinite(values)
    ax = _axes(ax, xlabel="nodes in the set", ylabel=objective, yscale="log" if values.min() > 0 else "linear")
    (line,) = ax.plot(sizes[levels], values[levels], **style)
    ax.plot(sizes[values.argmin()], values.min(), "o", color=line.get_color())
    return ax


def ratios(values: Any, *, ax: Any = None, **style: Any) -> Any:
    """The ratios of a flow against its steps, one curve per channel."""
    (ax := _axes(ax, xlabel="step", ylabel="ratio")).plot(_array("values", values), **style)
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax


def frames(g: GraphLike | Grid, states: Any, pos: Any = None, *, count: int = 5, **style: Any) -> Any:
    """`count` evenly spaced states of a flow, in a row and on one colour scale. Returns an array of axes."""
    values = _array("states", states)
    steps = np.unique(np.linspace(0, len(values) - 1, checks.integer("count", count)).round().astype(int))
    if pos is None and not isinstance(g, Grid):
        pos = _embedded(g := as_graph(g))
    axes = pyplot.subplots(1, len(steps), figsize=(2.2 * len(steps), 2.4), layout="constrained", squeeze=False)[1][0]
    style = _colours(values, style)
    for ax, step in zip(axes, steps, strict=True):
        signal(g, values[step], pos, ax=ax, colorbar=False, **style).set_title(f"step {step}")
    return axes
