"""Finding the node at which a graph goes wrong: in a dump, or at a lower precision."""
