"""Record TensorFlow's answers for the operators that only it has. It needs TensorFlow:

python -m tests.recorded.record_tensorflow_forms
"""

import json
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import tensorflow as tf

from gelite.verify.samples.draw import SAMPLERS, Draw

CASES = 6
raw = tf.raw_ops


def stepped(function, *names):
    """An optimiser's state after its step. The inputs go in the operator's own order."""

    def step(**given):
        state = {name: tf.Variable(given[name]) for name in names}
        numbers = {
            k: x.reshape(())
            for k, x in given.items()
            if np.shape(x) == (1,) and k not in (*names, "grad", "delta")
        }
        function(**given | numbers | {name: x.handle for name, x in state.items()})
        return list(state.values())

    return step


def window(data_format, ksize, strides, padding, **_):
    return {
        "data_format": data_format,
        "ksize": list(ksize),
        "strides": list(strides),
        "padding": padding,
    }


def dilation(x, filter, strides, rates, padding_mode, **_):
    return {
        "input": x,
        "filter": filter,
        "strides": strides,
        "rates": rates,
        "padding": padding_mode,
    }


def with_argmax(x, ksize, strides, padding, include_batch_in_index, **_):
    return raw.MaxPoolWithArgmax(
        input=x,
        ksize=ksize,
        strides=strides,
        padding=padding,
        include_batch_in_index=include_batch_in_index,
    )


def normal_at(shape, offset, dtype, seed, seed2):
    counter = np.uint64([offset.item(), seed2])
    y = raw.StatelessRandomNormalV2(
        shape=shape,
        key=np.uint64([seed]),
        counter=counter,
        alg=1,
        dtype=[tf.float32, tf.float16][dtype],
    )
    return y, offset + 256 * np.prod(shape)


PEERS = {
    "ApplyGradientDescent": stepped(raw.ResourceApplyGradientDescent, "var"),
    "ApplyMomentum": stepped(raw.ResourceApplyMomentum, "var", "accum"),
    "ApplyKerasMomentum": stepped(raw.ResourceApplyKerasMomentum, "var", "accum"),
    "InplaceApplyKerasMomentum": stepped(raw.ResourceApplyKerasMomentum, "var", "accum"),
    "ApplyAdagradD": stepped(raw.ResourceApplyAdagrad, "var", "accum"),
    "ApplyAdam": stepped(raw.ResourceApplyAdam, "var", "m", "v"),
    "ApplyAdamD": stepped(raw.ResourceApplyAdam, "var", "m", "v"),
    "ApplyFtrl": stepped(raw.ResourceApplyFtrl, "var", "accum", "linear"),
    "SparseToDense": lambda indices, values, **given: raw.SparseToDense(
        sparse_indices=indices, sparse_values=values, **given
    ),
    "SparseSlice": raw.SparseSlice,
    "DynamicStitch": lambda indices, x, N: raw.DynamicStitch(
        indices=[np.arange(max(map(np.max, indices)) + 1, dtype=np.int32), *indices],
        data=[np.zeros((max(map(np.max, indices)) + 1, x[0].shape[1]), x[0].dtype), *x],
    ),
    "UnsortedSegmentSum": lambda x, segment_ids, num_segments, **_: tf.math.unsorted_segment_sum(
        x, segment_ids, num_segments
    ),
    "UnsortedSegmentMin": lambda x, **given: raw.UnsortedSegmentMin(data=x, **given),
    "SegmentSum": lambda x, **given: raw.SegmentSum(data=x, **given),
    "SparseSegmentMean": lambda x, **given: raw.SparseSegmentMean(data=x, **given),
    "RaggedBinCount": raw.RaggedBincount,
    "MatrixSetDiagV2": lambda **given: raw.MatrixSetDiagV3(**given, align="LEFT_LEFT"),
    "SpaceToBatchND": lambda x, **given: raw.SpaceToBatchND(input=x, **given),
    "BatchToSpaceND": lambda x, **given: raw.BatchToSpaceND(input=x, **given),
    "ConcatOffset": lambda concat_dim, x, N: raw.ConcatOffset(concat_dim=concat_dim, shape=x),
    "BroadcastGradientArgs": lambda x1, x2: raw.BroadcastGradientArgs(s0=x1, s1=x2),
    "RandomStandardNormalV2": normal_at,
    "MaxPoolV2": lambda x, **given: raw.MaxPoolV2(input=x, **window(**given)),
    "MaxPoolWithArgmax": with_argmax,
    "MaxPoolGrad": lambda x1, x2, grad, **given: raw.MaxPoolGrad(
        orig_input=x1, orig_output=x2, grad=grad, **window(**given)
    ),
    "MaxPoolGradWithArgmax": lambda x, data_format, **given: raw.MaxPoolGradWithArgmax(
        input=x, **given
    ),
    "AvgPoolGrad": lambda input_grad, **given: raw.AvgPoolGrad(grad=input_grad, **given),
    "Dilation2D": lambda **given: raw.Dilation2D(**dilation(**given)),
    "Dilation2DBackpropFilter": lambda out_backprop, **given: raw.Dilation2DBackpropFilter(
        out_backprop=out_backprop, **dilation(**given)
    ),
    "NonMaxSuppressionV3": lambda boxes, offset, **given: raw.NonMaxSuppressionV3(
        boxes=boxes + np.float32([0, 0, offset, offset]), **given
    ),
    "CombinedNonMaxSuppression": raw.CombinedNonMaxSuppression,
    "CropAndResize": lambda x, box_index, **given: raw.CropAndResize(
        image=x, box_ind=box_index, **given
    ),
    "ImageProjectiveTransform": raw.ImageProjectiveTransformV2,
    "ExtractGlimpseV2": raw.ExtractGlimpseV2,
    "ScaleAndTranslate": raw.ScaleAndTranslate,
    "AdjustSaturation": raw.AdjustSaturation,
}


def small_cases(label):
    """The smallest with some substance, one for each set of attributes first."""
    sampler, by_attrs = SAMPLERS[label], {}
    for seed in range(400):
        arguments = sampler.draw(Draw(seed, sampler.dtypes[0]))
        size = max(np.size(x) for x in arguments.values())
        attrs = repr([x for x in arguments.values() if not isinstance(x, np.ndarray | list)])
        by_attrs.setdefault(attrs, []).append((abs(size - 60), seed, arguments))
    ranked = (sorted(cases, key=lambda case: case[:2]) for cases in by_attrs.values())
    in_turn = (case for cases in zip_longest(*ranked) for case in cases if case)
    return [arguments for *_, arguments in islice(in_turn, max(CASES, min(len(by_attrs), 16)))]


def main():
    arrays, calls = {}, {}
    for label, peer in PEERS.items():
        for number, arguments in enumerate(small_cases(label)):
            name, results = f"{label}/{number}", peer(**arguments)
            results = results if isinstance(results, list | tuple) else [results]
            arrays |= {f"{name}/out/{i}": np.asarray(y) for i, y in enumerate(results)}
            ports = {port.name for port in SAMPLERS[label].operator.schema.inputs}
            arrays |= {f"{name}/in/{k}": np.asarray(x) for k, x in arguments.items() if k in ports}
            calls[name] = {k: x for k, x in arguments.items() if k not in ports}
    np.savez_compressed(
        Path(__file__).with_name("tensorflow_forms.npz"), calls=json.dumps(calls), **arrays
    )


if __name__ == "__main__":
    main()
