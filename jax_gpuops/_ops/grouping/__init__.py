"""Sorting ids, so that equal ones are together."""
