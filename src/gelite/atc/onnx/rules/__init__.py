"""The rules for single nodes, each beside its cure."""
