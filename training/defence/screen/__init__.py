"""Fitting the screen and calibrating it."""
