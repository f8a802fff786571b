"""Fitting the flow, the signals and the thresholds to a classifier whose weights stay as they are."""
