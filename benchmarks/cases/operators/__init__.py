"""Cases that call one operator."""
