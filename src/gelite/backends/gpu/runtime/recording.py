"""A launcher's launches, recorded once and replayed at each call.

Note: why launches are recorded
-------------------------------
Tiling a call and having Triton find its kernel take ten times as long as a small kernel runs. So a
launcher is first called with placeholders, which have a shape and no data. If it only launches
kernels and asks for temporaries, later calls repeat those launches and skip the launcher.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from gelite.backends.gpu.runtime.launching import DEVICE, Launch, deferring

_ALIGNMENT = 16  # Triton compiles a kernel for whether each pointer is a multiple of this


class _NeedsData(Exception):
    """The launcher did something that a placeholder cannot stand for, such as a copy."""


class _Temporary(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


class _Placeholder:
    """An operand or a temporary, known by its position among those of a call."""

    def __init__(self, shape: tuple[int, ...], position: int, recording: "Recording") -> None:
        self.shape, self.ndim, self.position = shape, len(shape), position
        self._recording = recording

    def numel(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def new_empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> "_Placeholder":
        return self._recording.temporary(shape, dtype)

    def __getattr__(self, name: str) -> NoReturn:
        raise _NeedsData

    def __getitem__(self, index: object) -> NoReturn:
        raise _NeedsData


class Recording:
    """The launches of one launcher, for operands of fixed shapes and dtypes."""

    def __init__(self, operands: int) -> None:
        self._operands = operands
        self._temporaries: list[_Temporary] = []
        self._launches: list[tuple[Launch, list[int]]] = []
        self._compiled: dict[Hashable, list[Callable[..., None]]] = {}

    @staticmethod
    def of(
        launcher: Callable[..., None], operands: Sequence[Any], constant: Sequence[bool]
    ) -> "Recording | None":
        """The recording, or None if the launcher needs the data of an operand that can change."""
        recording = Recording(len(operands))
        placeholders = [
            x if stays else _Placeholder(tuple(getattr(x, "shape", ())), position, recording)
            for position, (x, stays) in enumerate(zip(operands, constant, strict=True))
        ]
        try:
            with deferring() as launches:
                launcher(*placeholders)
        except _NeedsData:
            return None
        for launch in launches:
            varying = [i for i, argument in enumerate(launch.arguments) if _varies(argument)]
            recording._launches.append((launch, varying))
        return recording

    def temporary(self, shape: tuple[int, ...], dtype: torch.dtype) -> _Placeholder:
        self._temporaries.append(_Temporary(shape, dtype))
        return _Placeholder(shape, self._operands + len(self._temporaries) - 1, self)

    def replay(self, operands: list[Any]) -> None:
        key = tuple(
            [
                (x.get_device(), x.data_ptr() % _ALIGNMENT == 0)
                if isinstance(x, torch.Tensor)
                else None
                for x in operands
            ]
        )
        for shape, dtype in self._temporaries:
            operands.append(torch.empty(shape, dtype=dtype, device=DEVICE))
        known, compiled = self._compiled.get(key), []
        for index, (launch, varying) in enumerate(self._launches):
            arguments = list(launch.arguments)
            for position in varying:
                arguments[position] = _bound(arguments[position], operands)
            if known:
                known[index](*arguments)
            elif binary := launch.start(arguments):
                compiled.append(binary[launch.grid])
        if compiled:  # the interpreter compiles nothing
            self._compiled[key] = compiled


def _varies(argument: Any) -> bool:
    if isinstance(argument, tuple):
        return any(map(_varies, argument))
    return type(argument) is _Placeholder


def _bound(argument: Any, operands: list[Any]) -> Any:
    if type(argument) is _Placeholder:
        return operands[argument.position]
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), [_bound(item, operands) for item in argument])
    return argument
