"""Attacks on text classifiers. An attack is candidates + constraints + a search, run against a goal."""
