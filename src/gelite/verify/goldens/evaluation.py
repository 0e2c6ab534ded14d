"""From one case to its tensors: draw the inputs, run the reference, store both as declared."""

import math
import zlib
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from gelite.backends import REFERENCE
from gelite.core.call import ByPort, Call, flatten, resolve, specs_of
from gelite.core.data.arguments import accept_inputs
from gelite.core.data.memory import require_allocatable
from gelite.core.data.nibbles import NIBBLES
from gelite.core.declaration.domains import Situation, settle
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import Array, float64, is_float, is_integer, round_to
from gelite.core.errors import ArgumentError, ArgumentTypeError, Error, blaming
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, Shape, element_count
from gelite.formats.cases import Case, CaseTensor
from gelite.formats.cases.case import KitRange
from gelite.formats.cases.fields import as_values
from gelite.formats.tensors.placement import Placement, unpadded_shape, usual_origin_format
from gelite.ops.parts import unused_outputs
from gelite.verify.goldens import values
from gelite.verify.goldens.binding import (
    assign_ports,
    candidates,
    settle_attrs,
    with_constants_placed,
)
from gelite.verify.goldens.noise import measure_noise

MAX_ELEMENTS = 1 << 30

# For each port: the position of its input in a case, several for a list, or None.
Ports: TypeAlias = list[int | list[int] | None]


@dataclass(frozen=True)
class Stored:
    """A tensor as it is to be written."""

    array: Array
    placement: Placement
    port: str = ""
    noise: float | None = None  # how far rounding can move it, where that matters
    room: int = 0  # the elements of the buffer that the case declares


@dataclass(frozen=True)
class Evaluated:
    operator: str
    attrs: dict[str, Any]
    inputs: list[Stored | None]
    outputs: list[Stored | None]
    notes: list[str]
    ports: Ports


def evaluate(case: Case, seed: int) -> Evaluated:
    """With the first generation of the operator that the case fits.

    Ranges of ops-test-kit leave an input's domain on purpose, to see the root of -1. They are held
    to it only if the operator refuses them.
    """
    refusals = []
    has_ranges = any(x and _stated_in_kit(x) for x in case.inputs)
    for operator in candidates(case.op):
        for literally in (True, False) if has_ranges else (False,):
            try:
                return _Evaluation(case, operator, seed, literally).run()
            except Error as error:
                refusal = error
        refusals.append(refusal)
    raise refusals[0]


def case_seed(case: Case, seed: int) -> list[int]:
    return [seed, zlib.crc32(case.name.encode(errors="replace"))]


def admit_elements(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise ArgumentError(f"a case may have at most {MAX_ELEMENTS} elements in all")
    require_allocatable((count, 3), float64)  # with room for the temporaries


def _stated_in_kit(operand: CaseTensor) -> KitRange | None:
    asked = operand.range
    return asked if isinstance(asked, KitRange) and asked.stated else None


class _Evaluation:
    def __init__(self, case: Case, operator: Operator, seed: int, literally: bool) -> None:
        self._literally = literally
        self._case, self._operator, self._schema = case, operator, operator.schema
        self._seed = case_seed(case, seed)
        self._notes: list[str] = []
        self._elements = 0
        with blaming(operator.name):
            self._ports = assign_ports(operator.schema, case.inputs)
            self._case = case = with_constants_placed(operator.schema, case, self._ports)
            self._attrs = settle_attrs(operator.schema, case, self._ports, self._notes.append)
            self._schema.accept_attrs(self._attrs)
            self._fix_seed()

    def run(self) -> Evaluated:
        with blaming(self._operator.name):
            inputs = self._inputs()
            arguments = self._arguments(inputs)
        call = resolve(self._operator, specs_of(self._schema, arguments), self._attrs)
        with blaming(self._operator.name):
            call = self._with_declared_dtypes(call)
            self._admit(sum(max(spec.size, 0) for spec in call.outputs))
        plan = REFERENCE.plan(call)
        with blaming(self._operator.name):
            results = plan.run(flatten(arguments), None, call.new_state())
            noises = measure_noise(plan, call, flatten(arguments), results)
            idle = unused_outputs(call)
            outputs = [
                None if index in idle else self._output(index, x, call)
                for index, x in enumerate(results)
            ]
            outputs = [
                stored and self._described(index, stored, noises[index])
                for index, stored in enumerate(outputs)
            ]
        stored: list[Stored | None] = [None] * len(self._case.inputs)
        for index, (array, placement) in inputs.items():
            operand = self._input(index)
            c0 = operand.shape[-1] if operand.shape else None
            array = placement.store(array, c0, operand.shape)
            stored[index] = Stored(array.reshape(operand.shape), placement)
        ports: Ports = [
            self._ports.get(port.name)
            if port.dynamic
            else next(iter(self._ports.get(port.name, ())), None)
            for port in self._schema.inputs
        ]
        return Evaluated(
            self._operator.label, dict(call.attrs), stored, outputs, self._notes, ports
        )

    def _fix_seed(self) -> None:
        unseeded = not (self._attrs.get("seed") or self._attrs.get("seed2"))
        if self._operator.new_state and "seed" in self._schema.attrs and unseeded:
            self._attrs["seed"] = seed = int(np.random.default_rng(self._seed).integers(1, 2**31))
            self._notes.append(f"the case has no seed, so the device must be given seed={seed}")

    def _input(self, index: int) -> CaseTensor:
        operand = self._case.inputs[index]
        assert operand is not None
        return operand

    def _inputs(self) -> dict[int, tuple[Array, Placement]]:
        """The inputs as the operator sees them. Given ones come first, as others depend on them."""
        fed = [(index, port) for port, members in self._ports.items() for index in members]
        placements = {}
        for index, port in fed:
            with blaming(f"input {index} ({port})"):
                placements[index] = self._input_placement(self._input(index))
        shapes = {port: placements[index].origin_shape for index, port in fed}
        counts = {port: len(members) for port, members in self._ports.items()}
        known: dict[str, Array] = {}
        inputs, attrs = {}, self._schema.accept_attrs(self._attrs)
        by_value = {port.name for port in self._schema.inputs if port.by_value}
        for index, port in sorted(
            fed, key=lambda x: (self._given(*x) is None, x[1] not in by_value)
        ):
            rng = np.random.default_rng([*self._seed, index])
            shape = placements[index].origin_shape
            dtype = self._input(index).dtype
            situation = Situation(
                shape, shapes, known, attrs, self._output_shape(), rng, dtype, counts
            )
            with blaming(f"input {index} ({port})"):
                known[port] = self._data(index, port, placements[index], situation)
            inputs[index] = known[port], placements[index]
        return inputs

    def _input_placement(self, operand: CaseTensor) -> Placement:
        if min(operand.shape, default=0) < 0:
            raise ArgumentError(
                f"the shape must be known, or come with a typical_shape, got {list(operand.shape)}"
            )
        self._admit(math.prod(filter(None, operand.shape)))
        if self._operator.name == "TransData":  # the layout is its very subject
            return Placement("ND", "ND", operand.shape)
        plain = operand.origin_format or usual_origin_format(operand.format)
        shape = operand.origin_shape
        if shape is None:
            shape = unpadded_shape(operand.shape, operand.format, plain)
        placement = self._placement(operand.format, plain, shape)
        placement.require_fit(operand.shape)
        if placement.blocked and operand.origin_shape is None:
            self._notes.append(f"{operand.format} has no origin shape, so it is {list(shape)}")
        return placement

    def _placement(self, format: str, plain: str, shape: Shape) -> Placement:
        groups = self._attrs.get("groups", 1) if format == "FRACTAL_Z" else 1
        return Placement(format, plain, shape, groups)

    def _given(self, index: int, port: str) -> Array | None:
        """ops-test-kit gives constant inputs among the attributes."""
        if port in self._case.attrs and port not in self._schema.attrs:
            return as_values(port, self._case.attrs[port])
        return self._input(index).value

    def _data(self, index: int, port: str, placement: Placement, situation: Situation) -> Array:
        operand, shape = self._input(index), placement.origin_shape
        if (data := self._given(index, port)) is None:
            data = self._drawn(index, port, situation)
        elif (data := values.given(data, operand.dtype)).size == math.prod(operand.shape):
            return placement.restore(data.reshape(operand.shape))
        if data.dtype in NIBBLES and data.shape == (math.prod(shape) + 1,) and data.size % 2 == 0:
            data = data[:-1]  # which filled the last byte of a raw file
        if data.size != math.prod(shape):
            raise ArgumentError(f"the value has {data.size} elements, and the shape {list(shape)}")
        return data.reshape(shape)

    def _drawn(self, index: int, port: str, situation: Situation) -> Array:
        def note(text: str) -> None:
            self._notes.append(f"input {index} ({port}): {text}")

        operand = self._input(index)
        (declared,) = (each for each in self._schema.inputs if each.name == port)
        asked = _stated_in_kit(operand)
        if asked and self._literally and len(set(asked.listed)) == 1:
            return values.draw(operand, situation.shape, None, situation.rng, note)
        domain = settle(declared.domain, situation)
        if isinstance(domain, np.ndarray):
            if asked:
                note("its range is not used, as the operator needs certain values")
            return round_to(domain, operand.dtype)
        if domain is None and declared.by_value and not (asked and self._literally):
            raise ArgumentError("it decides the output's shape, so the case must give its value")
        if asked and self._literally and not (domain and domain.whole):
            domain = None
        return values.draw(operand, situation.shape, domain, situation.rng, note)

    def _arguments(self, inputs: dict[int, tuple[Array, Placement]]) -> ByPort[Array]:
        arguments: list[Any] = []
        for port in self._schema.inputs:
            arrays = [inputs[index][0] for index in self._ports.get(port.name, ())]
            arrays = [array.copy() for array in arrays] if port.mutable else arrays
            if arrays:
                arguments.append(arrays if port.dynamic else arrays[0])
            else:
                constant = port.name not in self._schema.attrs
                arguments.append(self._case.attrs.get(port.name) if constant else None)
        return accept_inputs(self._schema, arguments)

    def _output_shape(self) -> Shape | None:
        first = next(iter(self._case.outputs), None)
        shape = (first.origin_shape or first.shape) if first else None
        return shape if min(shape or (0,)) >= 0 else None

    def _with_declared_dtypes(self, call: Call) -> Call:
        """A kernel may deliver another precision than is inferred, if its prototype lists it."""
        declared, ports, specs = self._case.outputs, self._schema.outputs, list(call.outputs)
        if any(declared[len(specs) :]):
            raise ArgumentError(f"output {len(specs)} does not fit: there are {len(specs)} outputs")
        for index, (operand, spec) in enumerate(zip(declared, specs, strict=False)):
            if operand and operand.dtype != spec.dtype and index not in unused_outputs(call):
                port = ports[min(index, len(ports) - 1)]
                dtypes = (operand.dtype, spec.dtype)
                alike = all(map(is_float, dtypes)) or all(map(is_integer, dtypes))
                named = any(isinstance(value, np.dtype) for value in call.attrs.values())
                if named or not alike or operand.dtype not in port.dtypes:
                    raise ArgumentTypeError(
                        f"output {index} must be {spec.dtype.name}, got {operand.dtype.name}"
                    )
                self._notes.append(f"output {index} is usually {spec.dtype.name}")
                specs[index] = spec.with_dtype(operand.dtype)

        def retyped(call: Call) -> Call:
            return replace(call, outputs=tuple(specs), base=call.base and retyped(call.base))

        return retyped(call)

    def _output(self, index: int, result: Array, call: Call) -> Stored | None:
        result = round_to(result, call.outputs[index].dtype)
        declared = self._case.outputs
        if not declared or self._operator.name == "TransData":
            return Stored(result, Placement("ND", "ND", result.shape))
        if index >= len(declared) or (operand := declared[index]) is None:
            return None
        plain = operand.origin_format or usual_origin_format(operand.format)
        if operand.origin_format is None and plain == "NCHW" != operand.format:
            plain = next((x.origin_format for x in self._case.inputs if x), None) or plain
        placement = self._placement(operand.format, plain, result.shape)
        with blaming(f"output {index}"):
            c0 = operand.shape[-1] if operand.shape and 0 < operand.shape[-1] <= 1024 else None
            stored = placement.store(result, c0, operand.shape)
            # The length of some results is known only now, and a case can give just its bound.
            room = max(element_count(operand.shape), 0)
            if UNKNOWN in call.outputs[index].shape or operand.shape == UNKNOWN_RANK:
                return Stored(stored, placement, room=room)
            if min(operand.shape, default=0) < 0 and shapes_agree(stored.shape, operand.shape):
                return Stored(stored, placement)
            try:
                if operand.origin_shape is not None:
                    Placement(plain, plain, result.shape).require_fit(operand.origin_shape)
                placement.require_fit(operand.shape)
            except ArgumentError:
                is_buffer = room > stored.size > 0 and room % stored.size == 0
                if not (self._case.table or (is_buffer and not placement.rearranges)):
                    raise
                self._notes.append(
                    f"output {index} has the shape {list(stored.shape)}, "
                    f"and not the declared {list(operand.shape)}"
                )
                return Stored(stored, placement, room=room)
        return Stored(stored.reshape(operand.shape), placement)

    def _described(self, index: int, stored: Stored, noise: float | None) -> Stored:
        """With its port, and with the golden data that the case brings in place of ours."""
        ports, declared = self._schema.outputs, self._case.outputs[index : index + 1]
        array = stored.array
        if declared and declared[0] and (given := declared[0].value) is not None:
            if given.size != array.size:
                raise ArgumentError(
                    f"output {index}: the value has {given.size} elements, and the shape "
                    f"{list(array.shape)}"
                )
            array, noise = values.given(given, array.dtype).reshape(array.shape), None
            self._notes.append(
                f"output {index} comes from the case file, and gelite did not compute it"
            )
        return replace(
            stored, array=array, port=ports[min(index, len(ports) - 1)].name, noise=noise
        )

    def _admit(self, elements: int) -> None:
        self._elements += elements
        admit_elements(self._elements)
