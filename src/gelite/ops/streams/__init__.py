"""Stream nodes: they gather messages into batches, so they are not functions of tensors."""

from gelite.ops.streams import auto_batch, time_batch

__all__ = ["auto_batch", "time_batch"]
