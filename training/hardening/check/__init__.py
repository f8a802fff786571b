"""The check that keeps hardening only as far as it pays on held-out texts."""
