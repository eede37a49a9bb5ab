"""Methods that stay near their seeds."""
