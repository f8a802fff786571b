"""The versions of a text that are scored, and the one rule that combines them."""
