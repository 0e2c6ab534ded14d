"""Dtypes, tensor specs, schemas, the registry and dispatch: what every other layer shares."""
