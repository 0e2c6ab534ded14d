"""Older operators that share a name with one in `gelite.ops`, but not its signature."""
