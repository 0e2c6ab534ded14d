"""Cases of the random operators."""
