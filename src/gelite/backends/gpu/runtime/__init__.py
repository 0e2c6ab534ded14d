"""How kernels are written, tiled, planned and launched."""
