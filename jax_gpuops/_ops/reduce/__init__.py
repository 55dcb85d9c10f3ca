"""Reductions to a count or a bool."""
