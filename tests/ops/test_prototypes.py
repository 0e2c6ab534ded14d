"""The registry, held against the vendor's 52 declarations."""

import numpy as np
import pytest

import gelite
from tests.support import shared

HEADERS = {"nn_norm_ops.h": 24, "nn_ops.h": 5, "experiment_ops.h": 7, "random_ops.h": 16}

# What the registry leaves out. Resource tensors, which are handles into a device's runtime, and
# quantised types have no NumPy dtype, so the reader drops them before this test sees them.
# The rest are listed here, by NumPy's letter for their kind.
LEFT_OUT = {
    "ApplyAdamW": "iuc",  # integers and complex numbers, for which the device has no kernel
    "LayerNormBetaGammaBackprop.pd_gamma": "f",  # the device always gives float32
    "LayerNormBetaGammaBackprop.pd_beta": "f",
    "RotatedNMS.keep_indices": "i",  # the device always gives int32
}


def ports(schema):
    return [
        [(p.name, p.dynamic, getattr(p, "optional", False)) for p in side]
        for side in (schema.inputs, schema.outputs)
    ]


@pytest.mark.parametrize("header", HEADERS)
def test_names_order_dtypes_and_defaults(header):
    declared = gelite.read_prototypes(shared(f"prototypes/{header}"))
    assert len(declared) == HEADERS[header]
    for name, theirs in declared.items():
        ours = gelite.schema(name, legacy=(name, header) == ("FusedBatchNormV2", "nn_norm_ops.h"))
        assert ports(ours) == ports(theirs), name
        for our, their in zip(
            ours.inputs + ours.outputs, theirs.inputs + theirs.outputs, strict=True
        ):
            missing = {dtype.kind for dtype in set(their.dtypes) - set(our.dtypes)}
            excused = LEFT_OUT.get(name) or LEFT_OUT.get(f"{name}.{our.name}", "")
            assert missing <= set(excused), (name, our.name)

        assert list(ours.attrs)[: len(theirs.attrs)] == list(theirs.attrs), name
        for attr in ours.attrs.values():
            their = theirs.attrs.get(attr.name)
            if their is None:
                assert not attr.required, (name, attr.name)
                continue
            assert (attr.kind, attr.required) == (their.kind, their.required), (name, attr.name)
            if not attr.required:
                defaults = (x.as_stored(x.accept(x.default)) for x in (attr, their))
                np.testing.assert_equal(*defaults, err_msg=f"{name}.{attr.name}")
