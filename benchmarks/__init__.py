"""Times jax_gpuops beside the memory floor, XLA and PyTorch: `python -m benchmarks`."""
