"""The HTML pages that `evaluate` and `geometry` write."""
