"""Reductions over the segments that ids assign."""
