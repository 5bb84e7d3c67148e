"""Tells whether a neural-network runtime computes the right answer."""

__version__ = "0.1.0"
