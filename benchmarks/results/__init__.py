"""The grid of experiments behind docs/papers.md."""
