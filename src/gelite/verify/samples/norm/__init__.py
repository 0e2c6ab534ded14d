"""Cases of the normalisations."""
