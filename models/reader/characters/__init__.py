"""Disguises made of unusual characters, told from ordinary writing by Unicode's own properties and tables."""
