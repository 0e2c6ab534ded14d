"""ONNX files that are exported from PyTorch on first use, and the peers that run them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.case import Prepared, onnx_session, openvino_request

_FOLDER = Path(tempfile.gettempdir()) / f"gelite-benchmarks-{os.getuid()}"


def exported(module: str, name: str, suffix: str = ".onnx") -> str:
    """The file that `python -m module name path` writes: in another process, so that PyTorch's
    threads stay out of this one."""
    path = _FOLDER / f"{module}.{name}{suffix}"
    if not path.exists():
        _FOLDER.mkdir(mode=0o700, exist_ok=True)
        command = [sys.executable, "-m", module, name, str(path)]
        subprocess.run(command, check=True, capture_output=True, cwd=Path(__file__).parents[1])
    return str(path)


def export(
    module: Any, feeds: Mapping[str, Any], path: Path, opset: int, varying: Any = None
) -> None:
    """`varying` names the open axes of each input."""
    import torch

    draft, tensors = path.with_suffix(f".{os.getpid()}"), tuple(feeds.values())
    torch.onnx.export(
        module,
        tensors,
        draft,
        input_names=list(feeds),
        opset_version=opset,
        dynamic_axes=varying,
        dynamo=False,
    )
    draft.replace(path)


def onnx_peers(file: Callable[[], str], inputs: Sequence[str]) -> dict[str, Prepared]:
    def in_onnxruntime(onnxruntime: Any, *arrays: Any) -> Callable[[], Any]:
        feeds = dict(zip(inputs, arrays, strict=True))
        return partial(onnx_session(onnxruntime, file()).run, None, feeds)

    def in_openvino(openvino: Any, *arrays: Any) -> Callable[[], Any]:
        request, feeds = openvino_request(openvino, file()), dict(zip(inputs, arrays, strict=True))
        return lambda: request.infer(feeds, share_inputs=True).to_tuple()

    return {"onnxruntime": Prepared(in_onnxruntime), "openvino": Prepared(in_openvino)}
