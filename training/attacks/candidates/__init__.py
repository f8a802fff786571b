"""Candidates: what may take the place of a word."""
