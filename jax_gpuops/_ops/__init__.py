"""A module per family of operations: public functions, then their primitives' rules."""
