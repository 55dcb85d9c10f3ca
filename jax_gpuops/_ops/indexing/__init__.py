"""Reads and writes by index."""
