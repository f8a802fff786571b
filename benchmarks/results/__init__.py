"""The grid of experiments behind the README.md in this folder."""
