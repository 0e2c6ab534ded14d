"""From a model to a program, with every tensor's spec inferred."""
