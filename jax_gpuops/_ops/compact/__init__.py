"""Compaction: keeping the elements at which a condition is true."""
