"""What a benchmark case is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# The groups of cases.
NORM, RANDOM, SPECIAL = "softmax, loss and normalisation", "random", "AdamW, matmul, search"
GRAPH_OPERATORS, MODELS, OVERHEAD = "graph operators", "models", "call overhead"
ONNX_MODELS, LANGUAGE = "ONNX models", "attention and quantised products"
SIMULATED, FROZEN_GRAPHS = "models on a simulated device", "frozen graphs"
SAMPLED = "every operator, against its formula in PyTorch"

DTYPES = ("float32", "float16")
COMPILED = "torch.compile"
_ONE_STEP = ("Softmax", "LogSoftmax", "SoftmaxGrad", "LogSoftmaxGrad")  # each is one tuned kernel


@dataclass(frozen=True)
class Prepared:
    """A contender with set-up that is not timed: `make` gets what the plain function would, and
    returns a function without arguments."""

    make: Callable[..., Callable[[], Any]]


@dataclass(frozen=True)
class Case:
    """One piece of work, as gelite and each peer would be asked to do it.

    `gelite` gets the inputs. A peer's function gets its module (`torch`, `tensorflow`,
    `onnxruntime`, `openvino`, `numpy`, `faiss` or `cv2`), then the inputs as its own tensors.
    `digest` turns a first output into numbers that must agree between libraries within `tolerance`
    of their scale. With `memory_bound`, `gelite` is also timed with `out=` and set against a copy.
    """

    group: str
    operator: str
    label: str
    dtype: str
    inputs: Callable[[], tuple[Any, ...]]
    gelite: Callable[..., Any] | Prepared
    peers: Mapping[str, Callable[..., Any] | Prepared]
    digest: Callable[[np.ndarray], Any] = lambda y: y.ravel()[:: y.size // 997 + 1]
    tolerance: float | None = None
    memory_bound: bool = False

    @property
    def libraries(self) -> list[str]:
        """The peers. PyTorch's formulas of several steps also run under `torch.compile`."""
        formula = self.group == NORM or self.operator == "ApplyAdamW"
        plain = self.operator in _ONE_STEP or isinstance(self.peers.get("torch"), Prepared)
        return [*self.peers, *[COMPILED] * (formula and "torch" in self.peers and not plain)]

    @property
    def name(self) -> str:
        return f"{self.operator} {self.dtype} {self.label}"


def normal(shape: tuple[int, ...], dtype: str, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


def uniform(shape: tuple[int, ...], dtype: str, low: float, high: float) -> np.ndarray:
    return (np.random.default_rng(7).random(shape, np.float32) * (high - low) + low).astype(dtype)


def moments(y: np.ndarray) -> list[float]:
    """The digest of random output, whose values differ between libraries."""
    return [y.mean(dtype=np.float64), y.std(dtype=np.float64)]


def label_of(shape: tuple[int, ...], note: str = "") -> str:
    return f"{'x'.join(map(str, shape))} {note}".strip()


def _gelites_threads() -> int:
    import gelite

    return gelite.get_num_threads()


def onnx_session(onnxruntime: Any, model: bytes | str, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or _gelites_threads()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def openvino_request(openvino: Any, model: str, threads: int = 0) -> Any:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads or _gelites_threads(),
        "PERFORMANCE_HINT": "LATENCY",
    }
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


def onnx_node(operator: str, outputs: int = 1, opset: int = 21, **attrs: Any) -> Prepared:
    """ONNX Runtime running a model of one node."""

    def make(onnxruntime: Any, *arrays: np.ndarray) -> Callable[[], Any]:
        from onnx import helper

        feeds = {f"x{i}": array for i, array in enumerate(arrays)}
        results = [f"y{i}" for i in range(outputs)]
        graph = helper.make_graph(
            [helper.make_node(operator, list(feeds), results, **attrs)],
            operator,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
        )
        model = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]
        )
        session = onnx_session(onnxruntime, model.SerializeToString())
        return lambda: session.run(None, feeds)

    return Prepared(make)
