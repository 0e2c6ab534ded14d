"""Stream nodes: they gather messages into batches, so they are not functions of tensors."""
