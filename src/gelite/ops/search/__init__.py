"""Nearest-neighbour search: scanning quantised vectors, and picking the best of many."""
