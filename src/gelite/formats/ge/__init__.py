"""GE's graph files."""
