"""Operators that pick elements by position or by rank."""
