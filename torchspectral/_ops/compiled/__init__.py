"""Calls as single operators, for `torch.compile` and `torch.export`."""
