"""Runs the node cases that the `onnx` package defines.

python -m tools.onnx_cases [--backend cpu] [-v] [OPERATOR or part of a case's name ...]
"""

import argparse
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx

import gelite
from gelite import onnx_backend

_NAMES = "BOOL FLOAT FLOAT16 BFLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
_ORDINARY = {onnx.TensorProto.DataType.Value(name) for name in _NAMES.split()}


@cache
def node_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return collect_testcases()


def operator_of(case):
    """The operator that a case is about; one that is expanded counts for the original."""
    name = case.name.partition("_expanded")[0]
    graph = _by_name().get(name, case).model.graph
    return graph.node[-1].op_type


@cache
def _by_name():
    return {case.name: case for case in node_cases()}


def is_ordinary(case):
    """Whether it takes and returns plain tensors of bools, or of numbers of 8 to 64 bits."""
    ends = (*case.model.graph.input, *case.model.graph.output)
    return all(x.type.tensor_type.elem_type in _ORDINARY for x in ends)


def draws_at_random(case):
    """Whether its answer holds the draws of NumPy's generator."""
    return "bernoulli" in case.name or ("training_dropout" in case.name and "zero" not in case.name)


def rounds_at_each_node(case):
    """Whether it spells an operator out, but expects more digits than those nodes can keep."""
    spelled_out = "_expanded" in case.name
    return spelled_out and case.name.startswith(
        ("test_logsoftmax_small_log_probability", "test_attention_4d_causal_fp16_expanded")
    )


def check(case):
    """Raises gelite.Error if the case is refused, and AssertionError if the answer is wrong."""
    prepared = onnx_backend.prepare(case.model)
    for inputs, expected in case.data_sets:
        results = prepared.run(list(inputs))
        assert len(results) == len(expected)
        for actual, wanted in zip(results, map(_array, expected), strict=True):
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind in "Obiu":
                np.testing.assert_array_equal(actual, wanted)
                continue
            rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
            wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(actual.astype(wide), wanted.astype(wide), rtol, case.atol)


def _array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def outcome(case):
    """`passed`, `refused`, `random`, `rounded`, `wrong` or `crashed`, and why."""
    try:
        check(case)
    except gelite.Error as error:
        return "refused", str(error)
    except AssertionError as error:
        excuse = "random" if draws_at_random(case) else "rounded" * rounds_at_each_node(case)
        return excuse or "wrong", str(error)
    except Exception as error:
        return "crashed", repr(error)
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*")
    parser.add_argument("--backend", default="reference")
    parser.add_argument("-v", "--verbose", action="store_true", help="say why each is refused")
    options = parser.parse_args()
    counts = Counter()
    with gelite.use_backend(options.backend):
        for case in node_cases():
            if options.chosen and not any(
                x == operator_of(case) or x in case.name for x in options.chosen
            ):
                continue
            verdict, reason = outcome(case)
            counts[verdict, "ordinary" if is_ordinary(case) else "other"] += 1
            if verdict in ("wrong", "crashed") or (verdict == "refused" and options.verbose):
                print(f"{case.name} {verdict}: {' '.join(reason.split())[:240]}")
    for (verdict, kind), count in sorted(counts.items()):
        print(f"{count:5} {verdict} ({kind} types)")


if __name__ == "__main__":
    main()
