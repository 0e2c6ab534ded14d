"""Kernels of convolution, pooling and the other operators on images."""
