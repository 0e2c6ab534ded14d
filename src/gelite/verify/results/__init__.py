"""`compare`: pairing what a device left on disk with what is expected of it."""
