"""Declarations of operators, as the vendor's tools write them."""
