"""Spectral, flow and TV cuts side by side, by conductance."""

import pictures
import torch
from benchmarks import common
from matplotlib.figure import Figure

import torchspectral as ts


def graphs() -> dict[str, ts.Graph]:
    real = {"mesh": "walshaw_4elt", "social": "ca_grqc"} if common.has_data() else {}
    made = {"expander": ts.graphs.expander(2000), "lollipop": ts.graphs.lollipop(40, 400)}
    made |= {"mesh": ts.graphs.grid(40, 70), "social": ts.graphs.heavy_tailed(3000, 2)}
    return made | {kind: ts.Graph(*common.largest_component(common.real_graph(name))) for kind, name in real.items()}


def draw() -> Figure:
    figure, axes = pictures.panels(1, 4, 3, 1.1)
    for panel, (name, g) in zip(axes, graphs().items(), strict=True):
        mask, _ = sweep = ts.sweep_cut(g, ts.spectral_embedding(g, 1)[:, 0])
        cuts = {"sweep": sweep, "MQI": ts.improve_cut(g, mask), "FlowImprove": ts.improve_cut(g, mask, "flow_improve")}
        cuts["TV"] = ts.cheeger_cut(g, "conductance")
        values = torch.stack([value for _, value in cuts.values()])
        print(f"{name}: " + ", ".join(f"{method} {value:.4g}" for method, value in zip(cuts, values, strict=True)))
        pictures.chart(panel, name, "", "conductance")
        bars = panel.bar(list(cuts), values)
        panel.bar_label(bars, [f"{min(int(side.sum()), int((~side).sum()))}" for side, _ in cuts.values()])
        panel.axhline(ts.cheeger_bounds(g)[0], color="black", linestyle="--")
        panel.margins(y=0.12)
        panel.tick_params(axis="x", rotation=30)
    figure.suptitle("Numbers: nodes on the smaller side. Dashes: Cheeger's lower bound.", fontsize="medium")
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
