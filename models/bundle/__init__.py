"""Bundles on disk, and the shipped one."""
