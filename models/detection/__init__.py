"""Signals that a text was attacked, and the p-value that they give together."""
