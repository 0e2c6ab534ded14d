"""Passes that join neighbouring steps into one kernel."""
