"""Inputs and expected outputs for single-operator cases."""
