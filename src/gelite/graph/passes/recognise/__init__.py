"""Passes that find an operator in the steps that an exporter has spelled out."""
