"""Random workloads of every function, beside jax.numpy."""
