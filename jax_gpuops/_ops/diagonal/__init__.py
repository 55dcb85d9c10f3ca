"""Shifts of each row by one more than the last."""
