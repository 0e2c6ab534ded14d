"""What teaches Numba the vector layer, and turns kernels into code. Only compiling imports it."""
