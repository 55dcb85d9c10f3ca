"""Sums over the edges of a graph, which segment functions share."""
