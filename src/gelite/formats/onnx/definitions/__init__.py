"""Operators in terms of simpler ones, a module for each family."""
