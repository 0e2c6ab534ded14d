"""The CPU kernels, by family."""
