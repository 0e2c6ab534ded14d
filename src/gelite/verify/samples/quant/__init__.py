"""Cases of the quantisers, the quantised products and expert routing."""
