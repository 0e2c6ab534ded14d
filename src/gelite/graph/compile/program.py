"""A graph, ready for the sizes of its inputs: what passes rewrite and the executor runs.

Note: rewriting a program
-------------------------
A pass takes a `Program`, and is listed in `gelite.graph.passes.PASSES`. Most are sets of rules; see
the note in `gelite.graph.passes.rules`.

A value never changes, and `replace` must put an equal one in its place. A step is part of the
program for as long as something uses one of its outputs, so there is nothing to insert, order or
delete. Outputs and fetched tensors count as uses: `only_consumer` never passes over one.

A step is `data_dependent` if it can be planned only once the data is there. The look-ups below
never give one, so a pass sees known shapes and the data of every `by_value` input. After the pass
`lower_variants` it sees base operators only: SoftmaxV2, and never Softmax.

A dimension may be symbolic (see the note in `gelite.core.sizes`). Compare and multiply those
freely, make constants of them with `numbers`, and keep them from NumPy.
"""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gelite.core.backend import Backend
from gelite.core.call import ByPort, Call, flatten, map_inputs
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import Array, DType
from gelite.core.errors import blaming
from gelite.core.sizes import ShapeEnv, array_of_sizes
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.digest import digest
from gelite.graph.compile.symbolic import resolve_leniently, shape_env_behind
from gelite.graph.model.ir import Node

_LARGEST_KEYED_BY_CONTENT = 4096


@dataclass(eq=False, slots=True)
class Value:
    """A tensor. Constants with the same `key` are equal."""

    spec: TensorSpec
    source: "Step | None" = None
    key: bytes | None = None
    # A step and the position among its inputs, or None and the position among the results.
    uses: dict[tuple["Step | None", int], None] = field(default_factory=dict)

    @property
    def constant(self) -> Array | None:
        """The data, if it is the same in every run."""
        return None if self.spec.shape_env else self.spec.value

    @property
    def consumers(self) -> list["Step | None"]:
        """All the steps that read it. None stands for the caller of the graph."""
        return list(dict.fromkeys(step for step, _ in self.uses))

    def producer(self, *labels: str) -> "Step | None":
        """The step that computes it, if that is one of these operators (or any)."""
        return self.source if self.source and self.source.matches(labels) else None

    def only_consumer(self, *labels: str) -> "Step | None":
        """The step that reads it, if nothing else does and it is one of these operators."""
        if len(self.uses) != 1:
            return None
        ((step, _),) = self.uses
        return step if step and step.matches(labels) else None


class Step:
    """One use of an operator. `inputs` is flat, with None for an absent input.

    `node` is the one that it does all or part of, and that messages and profiles name.
    """

    _call: Call
    _data_dependent: bool

    def __init__(
        self,
        node: Node,
        operator: Operator,
        inputs: ByPort[Value],
        attrs: Mapping[str, Any],
        outputs_read: int = 0,
    ) -> None:
        self.node = node
        self.active = self.pinned = False
        inputs = (*inputs, *[None] * (len(operator.schema.inputs) - len(inputs)))
        self.inputs: list[Value | None] = list(flatten(inputs))
        self._infer(operator, inputs, attrs)
        specs = self._call.outputs
        if self._data_dependent and any(port.dynamic for port in operator.schema.outputs):
            specs += specs[-1:] * (outputs_read - len(specs))
        self.outputs = tuple(Value(spec.with_shape(spec.shape), self) for spec in specs)

    @property
    def operator(self) -> Operator:
        return self._call.operator

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self._call.attrs

    @property
    def call(self) -> Call:
        self._refresh()
        return self._call

    @property
    def data_dependent(self) -> bool:
        self._refresh()
        return self._data_dependent

    @property
    def symbolic(self) -> bool:
        """Whether it depends on symbolic dimensions."""
        self._refresh()
        return self._symbolic

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def by_port(self) -> tuple[Any, ...]:
        return self._call.by_port(self.inputs)

    def input(self, port: str) -> Any:
        """What feeds `port`: a value, None, or a tuple of values if the port is dynamic."""
        return self.by_port[[each.name for each in self.operator.schema.inputs].index(port)]

    def matches(self, labels: Sequence[str]) -> bool:
        return (not labels or self.operator.label in labels) and not self.data_dependent

    def discard(self) -> None:
        """Let go of the inputs of a step that is out of the program, and will never be back."""
        self.inputs, self._call = [], replace(self._call, inputs=(), base=None, outputs=())

    def invalidate(self) -> None:
        """Infer again when next asked, because more is known of an input."""
        self._stale = True

    def _refresh(self) -> None:
        if not self._stale:
            return
        self._infer(self.operator, self.by_port, self.attrs)
        specs = self._call.outputs
        if not self._data_dependent:
            self.outputs += tuple(
                Value(spec.with_shape(spec.shape), self) for spec in specs[len(self.outputs) :]
            )
        for value, spec in zip(self.outputs, specs, strict=False):
            if spec != value.spec:
                value.spec = spec.with_shape(spec.shape)
                for step in filter(None, value.consumers):
                    step.invalidate()

    def _infer(self, operator: Operator, inputs: ByPort[Value], attrs: Mapping[str, Any]) -> None:
        specs = map_inputs(lambda value: value.spec, inputs)
        with blaming(self.node.mention):
            self._call = resolve_leniently(operator, specs, attrs)
        self._stale = False
        self._data_dependent = not self._call.ready
        self._symbolic = shape_env_behind(flatten(specs)) is not None

    def __repr__(self) -> str:
        return f"<step {self.node.name}: {self.operator.label}>"


class Program:
    """See the note above. Programs of one graph share large constants through `shared`."""

    def __init__(
        self,
        backend: Backend,
        shared: MutableMapping[bytes, Array] | None = None,
        shape_env: ShapeEnv | None = None,
    ) -> None:
        self.backend = backend
        self.shape_env = shape_env or ShapeEnv(())
        self.feeds: dict[str, Value] = {}
        self.results: list[Value] = []
        self.constant_elements = 0  # in all the constants of the original graph
        self.keeps_weights_narrow = False  # until the pass that wants them so has run
        self._lists: dict[tuple[tuple[int, ...], DType], Value] = {}
        self._ordered: list[Step] = []
        self._shared = WeakValueDictionary() if shared is None else shared

    def steps(self, *labels: str) -> Iterator[Step]:
        """The steps of these operators (or all) in running order, but for any removed meanwhile."""
        return (step for step in self.schedule() if step.active and step.matches(labels))

    def schedule(self) -> list[Step]:
        """Every step, data-dependent ones included, each after those that it reads from."""
        roots = [step for step in self._ordered if step.active]
        roots += [value.source for value in self.results if value.source]
        order: list[Step] = []
        seen: set[Step] = set()
        pending = [(step, False) for step in reversed(roots)]
        while pending:
            step, ready = pending.pop()
            if ready:
                order.append(step)
            elif step not in seen:
                seen.add(step)
                pending.append((step, True))
                pending += [(x.source, False) for x in reversed(step.inputs) if x and x.source]
        return order

    def add(
        self,
        operator: Operator | str,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any] | None = None,
        *,
        like: Step,
    ) -> Step:
        """A new step, with `inputs` by port. Messages and profiles give it the name of `like`."""
        found = lookup(operator) if isinstance(operator, str) else operator
        return Step(like.node, found, tuple(inputs), attrs or {})

    def constant(self, array: Array, key: bytes | None = None) -> Value:
        """A value that is known now. For a large one that a pass computes, prefer `derive`."""
        array = np.asarray(array)
        if array.flags.writeable:
            array = array.view()
            array.flags.writeable = False
        if array.nbytes <= _LARGEST_KEYED_BY_CONTENT:
            key = digest(array)
        elif key is not None:
            array = self._shared.setdefault(key, array)
        return Value(TensorSpec.of(array, keep_value=True), key=key)

    def numbers(self, items: Any, dtype: DType) -> Value:
        """A small constant, which may hold symbolic dimensions."""
        if type(items) is tuple and all(type(x) is int for x in items):  # such as an order of axes
            if (known := self._lists.get((items, dtype))) is None:
                known = self._lists[items, dtype] = self.constant(np.array(items, dtype))
            return Value(known.spec.alike(), key=known.key)
        array = array_of_sizes(items, dtype)
        if array.dtype.kind != "O":
            return self.constant(array)
        return Value(TensorSpec(array.shape, dtype, array), key=digest((array, dtype.name)))

    def derive(self, recipe: Any, inputs: Sequence[Value], compute: Callable[..., Array]) -> Value:
        """The constant `compute(*data of inputs)`, which is shared with the graph's other programs.

        `recipe` is made of strings, numbers and tuples, and tells `compute` from any other.
        """
        keys = [value.key for value in inputs]
        key = None if None in keys else digest((recipe, keys))
        array = None if key is None else self._shared.get(key)
        if array is None:
            with np.errstate(all="ignore"):
                array = np.asarray(compute(*(value.constant for value in inputs)))
            # Shared as it is, and not as a view, it stays for as long as any view of it does.
            array.flags.writeable = False
        return self.constant(array, key)

    def replace(self, old: Value, new: Value) -> None:
        """Use `new` wherever `old` is used. It must not be computed from `old`."""
        if old is new or not old.uses:
            return
        uses, old.uses = old.uses, {}
        for step, position in uses:
            if step is None:
                self.results[position] = new
            else:
                step.inputs[position] = new
                if new.spec.value is not None or new.spec != old.spec:
                    step.invalidate()
        new.uses.update(uses)
        _activate(new.source)
        _deactivate_if_unused(old.source)

    def add_result(self, value: Value) -> None:
        value.uses[None, len(self.results)] = None
        self.results.append(value)
        _activate(value.source)

    def keep_in_order(self, step: Step) -> None:
        """Run `step` after those given before it, and even if nothing reads it as yet."""
        self._ordered.append(step)
        step.pinned = not step.active
        _activate(step)


def _activate(first: Step | None) -> None:
    pending = [first]
    while pending:
        step = pending.pop()
        if step and not step.active:
            step.active = True
            for position, value in enumerate(step.inputs):
                if value:
                    value.uses[step, position] = None
                    pending.append(value.source)


def _deactivate_if_unused(first: Step | None) -> None:
    pending = [first]
    while pending:
        step = pending.pop()
        if not (step and step.active) or step.pinned:
            continue
        # Passes replace outputs in order, so the last of a wide Split is the one to ask first.
        if not any(x.uses for x in reversed(step.outputs)):
            step.active = False
            for position, value in enumerate(step.inputs):
                if value:
                    del value.uses[step, position]
                    pending.append(value.source)
