"""The grid of experiments behind docs/results.md."""
