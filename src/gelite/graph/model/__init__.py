"""A graph as its file describes it."""
