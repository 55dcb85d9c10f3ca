"""Copies that rearrange elements."""
