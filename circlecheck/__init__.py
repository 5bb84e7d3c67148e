"""Tells whether a neural-network runtime computes the right answer."""
