"""Times every public function and layer beside its best peer, and writes `overview.md` and `overview.png`."""

import argparse
import inspect
import math
import statistics
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

import torchspectral as ts

from .cases import FUNCTIONS, LAYERS, PATCHES, Case
from .inputs import SPARSE, Inputs
from .measure import LONGEST, Cell, measure

SIZES = 100, 10_000, 1_000_000
CASES = FUNCTIONS | {f"nn.{name}": case for name, case in LAYERS.items()}
CASES |= {f"{name}, dense batch": case for name, case in PATCHES.items()}
Rows = dict[str, dict[int, Cell]]
_PREFACE = """# Every function beside its peer

`./run benchmark overview` writes this page; [the benchmarks](benchmarks.md#overview) give its method. A cell holds our
milliseconds forward + backward, the family of the graph, and the best peer's time ÷ our forward time. `>` means that no
peer gave the result in that time; the plot and the median take that lower bound. An empty cell is past a limit of the
function, or close to it.

![The speed-up of each function at each size](overview.png)
"""


def _family(name: str, case: Case, size: int) -> str:
    """The families take turns down the rows and across the sizes."""
    families = [family for family in SPARSE if family != "components" or not case.connected]
    return "patches" if name.endswith("batch") else families[(list(CASES).index(name) + len(str(size))) % len(families)]


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f}"


def _text(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.forward == math.inf:
        return f"over {LONGEST} s, {cell.family}"
    own = " + ".join(_milliseconds(seconds) for seconds in (cell.forward, cell.backward) if seconds)
    ratio = cell.theirs / cell.forward
    peer = (
        "no peer" if math.isnan(ratio) else f"**{'' if cell.peer else '> '}{ratio:.{1 + (ratio < 1)}f}×** {cell.peer}"
    )
    return f"{own}, {cell.family}: {peer}".strip()


def _ratios(rows: Rows, size: int) -> dict[str, float]:
    cells = {name: row[size] for name, row in rows.items() if size in row}
    return {name: cell.theirs / cell.forward for name, cell in cells.items() if not math.isnan(cell.theirs)}


def _page(rows: Rows, sizes: list[int]) -> str:
    ratios = [list(_ratios(rows, size).values()) or [1.0] for size in sizes]
    lines = [
        ["", *(f"{size:,} nodes" for size in sizes)],
        ["---"] * (len(sizes) + 1),
        ["Median", *(f"**{statistics.median(own):.1f}×**" for own in ratios)],
        ["Slower than the peer", *(f"{sum(ratio < 1 for ratio in own)} of {len(own)}" for own in ratios)],
        *(
            ["`{}`{}{}".format(*name.partition(",")), *(_text(row.get(size)) for size in sizes)]
            for name, row in rows.items()
        ),
    ]
    return _PREFACE + "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _draw(rows: Rows, sizes: list[int], path: Path) -> None:
    names = [name for name in rows if CASES[name].peers]
    figure, axes = plt.subplots(figsize=(7, 1.2 + 0.16 * len(names)), layout="constrained")
    for size, marker in zip(sizes, "os^vD", strict=False):
        ratios = _ratios(rows, size)
        axes.scatter(list(ratios.values()), list(map(names.index, ratios)), 16, marker=marker, label=f"{size:,} nodes")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(xscale="log", xlabel="The best peer's time ÷ ours", ylim=(len(names), -1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=len(sizes))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="such as heat or nn.TVProx; by default all")
    parser.add_argument("--nodes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--family", choices=SPARSE, help="one family for all rows")
    parser.add_argument("--folder", type=Path, help="by default docs, for a full run only")
    options = parser.parse_args()
    public = {name for name in ts.__all__ if inspect.isfunction(getattr(ts, name))} | {
        f"nn.{name}" for name in ts.nn.__all__
    }
    if lacking := (public | set(options.names)) - set(CASES):
        parser.error(f"there is no case for {', '.join(sorted(lacking))}")
    warnings.simplefilter("ignore")
    FUNCTIONS["push_pagerank"].peers["PyG"](Inputs("tree", 100))  # It compiles.
    rows: Rows = {name: {} for name in options.names}
    for size in options.nodes:
        families = {name: _family(name, CASES[name], size) for name in rows if size <= CASES[name].largest}
        families = {
            name: family if family == "patches" else options.family or family for name, family in families.items()
        }
        for family in dict.fromkeys(families.values()):
            job = Inputs(family, size)
            for name in (name for name in families if families[name] == family):
                rows[name][size] = measure(CASES[name], family, job)
                print(f"{name}, {size:,} nodes: {_text(rows[name][size])}", flush=True)
    is_full = (options.names, options.nodes, options.family) == (list(CASES), SIZES, None)
    if folder := options.folder or (is_full and Path(__file__).parents[3] / "docs"):
        (folder / "overview.md").write_text(_page(rows, options.nodes))
        _draw(rows, options.nodes, folder / "overview.png")


if __name__ == "__main__":
    main()
