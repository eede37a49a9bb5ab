"""Speed against other libraries. Run a benchmark with `python -m experiments.benchmarks.<name>`."""
