"""Scripts for working on gelite."""
