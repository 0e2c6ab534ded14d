"""Cases that run a whole graph."""
