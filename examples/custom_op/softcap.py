"""A plugin: the operator of softcap.json, written in NumPy."""

from pathlib import Path

import numpy as np

import gelite

prototypes = gelite.read_prototypes(Path(__file__).with_name("softcap.json"))


@gelite.custom_operator(prototypes["SoftCap"], infer=lambda x, bias, cap: x)
def soft_cap(x, bias, *, cap):
    """y = cap * tanh((x + bias) / cap)"""
    wide = x.astype(np.float64) + (0 if bias is None else bias)
    return cap * np.tanh(wide / cap)
