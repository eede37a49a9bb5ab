"""Total variation: its prox, its flows, and the cuts and clusters that they find."""
