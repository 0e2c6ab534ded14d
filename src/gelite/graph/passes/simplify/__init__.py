"""Passes that leave fewer steps, and fewer kinds of them."""
