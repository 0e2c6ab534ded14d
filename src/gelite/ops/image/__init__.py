"""Convolution, pooling and the other operators on images."""
