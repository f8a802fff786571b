"""Labels, splits, and pairs of a text and its attacked version."""
