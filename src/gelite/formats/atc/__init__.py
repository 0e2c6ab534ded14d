"""The files that `atc` takes beside a model."""
