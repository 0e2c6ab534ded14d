"""Cases of attention, and of the operators around it."""
