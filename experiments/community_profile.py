"""The community profile of the Enron email network, beside that of a random graph with the same degrees.

Reads it from the folder in TORCHSPECTRAL_DATA; without it, takes a small world.
"""

import pictures
import torch
from benchmarks import common
from matplotlib.figure import Figure

import torchspectral as ts


def draw() -> Figure:
    g = (
        ts.Graph(*common.largest_component(common.real_graph("email_enron")))
        if common.has_data()
        else ts.graphs.small_world(20_000)
    )
    stubs = g.edge_index.flatten()[torch.randperm(2 * g.num_edges, generator=torch.Generator().manual_seed(0))]
    rewired = common.EdgeList(stubs.view(2, -1), torch.ones(g.num_edges), g.num_nodes)
    figure, (panel,) = pictures.panels(1, 1, 6, 0.6)
    pictures.chart(
        panel, "Enron emails" if common.has_data() else "A small world", "nodes in the set", "least conductance found"
    )
    for title, graph in (("network", g), ("rewired", ts.Graph(*common.largest_component(rewired)))):
        sizes, values = ts.community_profile(graph)
        print(f"{title}: the least conductance is {values.min():.4f}, at {sizes[values.argmin()]} nodes")
        panel.loglog(sizes, values, label=title, linewidth=1)
    panel.legend()
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
