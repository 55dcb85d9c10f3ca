"""relative_attention: its arguments, its primitives, and their two lowerings."""
