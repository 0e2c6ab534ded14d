"""Convolutions, their gradients, and the other operators on sliding patches."""
