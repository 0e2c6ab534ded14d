"""The steps of optimisers."""
