"""What the experiments that draw have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure


def panels(rows: int, columns: int, size: float = 2.6, shape: float = 1.0) -> tuple[Figure, list]:
    """A figure, and its axes row by row, without ticks."""
    figure = Figure(figsize=(size * columns, size * shape * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.set(xticks=[], yticks=[])
    return figure, axes


def chart(panel, title: str, x: str, y: str) -> None:
    """Give a panel its ticks back, to hold curves."""
    panel.clear()
    panel.set(title=title, xlabel=x, ylabel=y)


def run(script: str, description: str | None, draw: Callable[[], Figure]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--picture", default=Path(script).with_suffix(".png").name)
    path = parser.parse_args().picture
    draw().savefig(path, dpi=80)
    print(f"Saved {path}")
