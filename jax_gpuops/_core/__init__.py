"""What every operation shares. No other package imports jax.extend or jax.interpreters."""
