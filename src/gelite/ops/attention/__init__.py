"""Attention, and the operators around it in a language model."""
