"""Tuned kernels, registered against operator names and imported on first use."""
