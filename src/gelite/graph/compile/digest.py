"""Fingerprints, by which equal constants and equal steps are found."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def digest(item: Any) -> bytes:
    """A fingerprint of arrays and plain data, which tells 0.0 from -0.0 and 1 from True."""
    if isinstance(item, np.ndarray):
        # The bytes of objects and of variable-width strings say only where they are.
        data = repr(item.tolist()).encode() if item.dtype.kind in "OT" else item.tobytes()
        content = f"{item.dtype.type}{item.shape}".encode() + data
    elif isinstance(item, Mapping):
        return digest(tuple(item.items()))
    elif isinstance(item, tuple | list):
        content = b"(" + b"".join(map(digest, item))
    else:
        content = repr(item).encode()
    return hashlib.blake2b(content, digest_size=16).digest()
