"""A pretend NPU, which runs a graph and dumps it. It encodes the files byte by byte, so that they
owe nothing to the reader's schema."""

import ml_dtypes
import numpy as np

import gelite
from gelite.core.data import layouts
from gelite.core.dtypes import is_float
from gelite.graph.run.walk import run_operation, walk

WIRE = {"float32": 1, "float16": 2, "uint8": 4, "int32": 7, "int64": 8, "bool": 11, "bfloat16": 27}
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "FRACTAL_NZ": 29}
START = 1_700_000_000_000_000
VIEWS = ("Reshape", "Identity", "Unsqueeze")


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value) if value else b""
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def dims(shape):
    return field(1, b"".join(map(varint, shape)))


def stored(array, format="ND", plain="NCHW", origin=None, padding=0):
    """A tensor as a dump holds it: (array, format, origin shape, original op, spare bytes)."""
    blocked = format in layouts.DEVICE_FORMATS
    data = layouts.to_device(array, plain, format) if blocked else array
    original = origin and field(1, origin[0]) + field(2, origin[1]) + field(4, FORMATS[plain])
    return data, format, array.shape, original, padding


def write_kernel(folder, type, name, inputs, outputs, step=0, file=None, attribute=None):
    header, payload = field(1, "2.0") + field(6, name), b""
    header += field(7, field(1, "info") + field(2, attribute)) if attribute else b""
    for number, tensors in ((4, inputs), (3, outputs)):
        for array, format, origin_shape, original, padding in tensors:
            data = array.tobytes() + b"\xff" * padding
            shift = number == 3
            entry = field(1, WIRE[array.dtype.name]) + field(2, FORMATS[format])
            entry += field(3, dims(array.shape)) + (field(4, original) if original else b"")
            entry += field(5 + shift, len(data)) + field(6 + shift, dims(origin_shape))
            header, payload = header + field(number, entry), payload + data
    spelled = name.replace("/", "_").replace(".", "_")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (file or f"{type}.{spelled}.{step}.5.{START + step}")
    path.write_bytes(len(header).to_bytes(8, "little") + header + payload)
    return path


def run_on_device(graph, feeds, folder, dtype="float16", faults=None, skip=VIEWS, saturates=False):
    """Round every float to `dtype`, and dump each node whose type or name is not in `skip`.

    `faults` maps a node to a function of its operation, inputs and outputs that gives its outputs.
    A device that `saturates` gives the largest finite value for an overflow, and 0 for NaN.
    """

    def narrow(array):
        if saturates and is_float(array.dtype):
            top = float(ml_dtypes.finfo(dtype).max)
            array = np.asarray(np.nan_to_num(array).clip(-top, top))
        with np.errstate(over="ignore"):
            return array.astype(dtype) if is_float(array.dtype) else array

    def on_device(array):
        format = {2: "FRACTAL_NZ", 3: "FRACTAL_NZ", 4: "NC1HWC0"}.get(array.ndim, "ND")
        return stored(narrow(array), format if is_float(array.dtype) else "ND", padding=32)

    def visit(step):
        node, outputs = step.node, step.outputs
        if node.name in (faults or {}):
            outputs = faults[node.name](step.operation, step.inputs, outputs)
        if step.operation and node.type not in skip and node.name not in skip:
            inputs = [on_device(x) for x in step.inputs if x is not None]
            write_kernel(
                folder, node.type, node.name, inputs, [*map(on_device, outputs)], step.index
            )
        return [narrow(x).astype(x.dtype) for x in outputs]

    with gelite.use_backend("reference"):
        walk(graph, feeds, visit)
    return folder


def with_attrs(**attrs):
    """The fault of a kernel that uses other attributes."""

    def fault(operation, inputs, outputs):
        changed = type(operation)(**vars(operation) | {"attrs": {**operation.attrs, **attrs}})
        return run_operation(changed, inputs)

    return fault
