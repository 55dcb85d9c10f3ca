"""Weighted sums of a table's rows."""
