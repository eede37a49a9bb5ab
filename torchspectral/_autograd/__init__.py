"""The primitives that carry hand-written derivatives."""
