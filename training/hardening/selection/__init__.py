"""Selecting how much of the hardening to keep, by what it does on held-out texts."""
