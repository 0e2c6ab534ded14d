"""The GPU kernels, by family."""
