"""The public functions, in plain differentiable torch on top of the primitives."""
