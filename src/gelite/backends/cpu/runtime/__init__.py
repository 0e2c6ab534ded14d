"""How kernels are compiled, cached, planned and launched."""
