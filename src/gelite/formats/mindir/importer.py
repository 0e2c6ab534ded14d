"""MindIR's front end. It runs the file's program on tensors that have no data yet.

See the notes in `cells` and `program` for its values and its loops.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gelite.core.errors import Error, FormatError, UnsupportedError, blaming
from gelite.core.tracing import Traced, op
from gelite.formats.mindir import cells, values
from gelite.formats.mindir.cells import Cell
from gelite.formats.mindir.operators import add_operator
from gelite.formats.mindir.program import REFERENCE, Program
from gelite.formats.mindir.values import Token
from gelite.formats.weight_files import WeightFiles
from gelite.graph.control.semantics import branch_taken
from gelite.graph.frontend.budget import Budget, nested
from gelite.graph.frontend.control import branch, loop
from gelite.graph.frontend.sizes import scalar
from gelite.graph.frontend.translation import SourceNode, Translation
from gelite.graph.model.nesting import FORMS

_LARGEST_TUPLE = 1 << 16


@dataclass(frozen=True)
class Closure:
    graph: str
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Choice:
    """One of some closures. `kind` is If or Case."""

    kind: str
    selector: Traced
    options: tuple[Any, ...]


@dataclass(frozen=True)
class _Turn:
    """One turn of a loop. It gives whether to go on, and the arguments that are `changing`."""

    header: str
    changing: Sequence[int]
    unturned: tuple[Any, ...]


@dataclass(frozen=True)
class Position:
    """Where a call stands. `turning` and `leaving` are the loops that a tail call may end."""

    callers: frozenset[str] = frozenset()
    turning: _Turn | None = None
    leaving: frozenset[str] = frozenset()
    headers: frozenset[str] = frozenset()
    depth: int = 0


@dataclass
class Import:
    """`shared` has the constants and parameters, which every graph may read."""

    program: Program
    files: WeightFiles
    translation: Translation
    budget: Budget
    shared: dict[str, Any] = field(default_factory=dict)
    named: dict[str, Traced] = field(default_factory=dict)

    def run(self, name: str, arguments: Sequence[Any], at: Position) -> Any:
        """The result of a graph."""
        graph, inside = self.program.graphs[name], replace(at, callers=at.callers | {name})
        if name in at.callers:
            raise UnsupportedError(f"the graph {name!r} calls itself in a way that is no loop")
        if len(arguments) != len(graph.input):
            raise FormatError(
                f"the graph {name!r} has {len(graph.input)} inputs, got {len(arguments)}"
            )
        known = ChainMap(
            {x.name: value for x, value in zip(graph.input, arguments, strict=True)}, self.shared
        )
        for node in (x for x in graph.node if x.op_type != "Constant"):
            self.budget.spend()
            label, is_last = (
                node.domain or node.output[0],
                node.output[0] == self.program.tail(name),
            )
            with blaming(f"node {label!r}"):
                inputs = [self._read(known, each) for each in node.input]
                if (kind := self.program.type_of(node)) is not None:
                    known[node.output[0]] = self._primitive(label, kind, node, inputs)
                    continue
                callee = self._read(known, node.op_type.removeprefix(REFERENCE))
            place = inside if is_last else Position(inside.callers, depth=at.depth)
            known[node.output[0]] = self._call(label, callee, inputs, place)
        return self._read(known, graph.output[0].name)

    def _read(self, known: Mapping[str, Any], name: str) -> Any:
        if name not in known and name not in self.program.graphs:
            raise FormatError(f"nothing computes {name!r} before it is read")
        return known.get(name, Closure(name))

    def _call(self, label: str, callee: Any, arguments: Sequence[Any], at: Position) -> Any:
        at = replace(at, depth=nested(at.depth))
        if isinstance(callee, Choice):
            return self._choose(label, callee, arguments, at)
        if not isinstance(callee, Closure):
            raise UnsupportedError(f"node {label!r} calls something that is no graph of the file")
        name, arguments = callee.graph, (*callee.arguments, *arguments)
        if turn := at.turning:
            if name == turn.header:
                return True, *(x for place, x in enumerate(arguments) if place in turn.changing)
            if not self.program.reaches(name, turn.header, at.headers):
                return False, *turn.unturned
        if self.program.reaches(name, name, at.headers):
            return self._loop(label, name, arguments, at)
        return self.run(name, arguments, at)

    def _choose(self, label: str, choice: Choice, arguments: Sequence[Any], at: Position) -> Any:
        ends = [at.turning.header] if at.turning else []

        def is_open(option: Any) -> bool:
            known = at.leaving and isinstance(option, Closure)
            return not known or self.program.can_end(option.graph, at.leaving, ends)

        open_options = list(filter(is_open, choice.options))
        if len(open_options) == 1:
            return self._call(label, open_options[0], arguments, at)
        if choice.selector.value is not None:
            taken = branch_taken(FORMS[choice.kind], choice.selector.value, len(choice.options))
            return self._call(label, choice.options[taken], arguments, at)
        results: list[Any] = []

        def body(option: Any, given: tuple[Any, ...], prefix: str) -> list[Traced]:
            results.append(self._call(label, option, given, at))
            return cells.as_tensors(results[-1])

        bodies = {}
        for number, option in enumerate(choice.options):
            bound = option.arguments if isinstance(option, Closure) else ()
            unbound = replace(option, arguments=()) if bound else option
            bodies[f"{number}_branch"] = partial(body, unbound, cells.copied((*bound, *arguments)))
        tensors = self._control(
            label, choice.kind, (choice.selector, *arguments),
            lambda: branch(self.translation, label, choice.selector, bodies, choice.kind),
        )  # fmt: skip
        return cells.like(results[0], tensors)

    def _loop(self, label: str, header: str, arguments: tuple[Any, ...], at: Position) -> Any:
        kept = self.program.unchanged(header, at.headers)
        changing = [place for place in range(len(arguments)) if place not in kept]
        initial, headers = tuple(arguments[place] for place in changing), at.headers | {header}

        def merged(others: tuple[Any, ...], changed: Sequence[Any]) -> list[Any]:
            return [*(dict(enumerate(others)) | dict(zip(changing, changed, strict=True))).values()]

        def iteration(prefix: str, count: Traced, carried: list[Traced]) -> Any:
            turn = _Turn(header, changing, cells.like(initial, carried))
            fixed = cells.copied(arguments, "a tensor that a loop does not hand on")
            given = merged(fixed, cells.like(initial, carried, copies=True))
            inside = Position(at.callers, turn, frozenset(), headers, at.depth)
            going, *following = cells.as_tensors(self.run(header, given, inside))
            return going, following, []

        def lower() -> list[Traced]:
            return loop(self.translation, label, None, None, cells.as_tensors(initial), iteration)[
                0
            ]

        finals = cells.like(initial, self._control(label, "While", arguments, lower))
        leaving = replace(at, leaving=at.leaving | {header}, headers=headers)
        return self.run(header, merged(arguments, finals), leaving)

    def _control(
        self, label: str, kind: str, inputs: Any, lower: Callable[[], list[Any]]
    ) -> list[Traced]:
        """A fault of the program's structure ends the import, as the form of the result is lost."""
        read = [x.tensor if isinstance(x, Cell) else x for x in cells.leaves(tuple(inputs))]
        failures: list[Error] = []

        def noting_failure() -> list[Any]:
            try:
                return lower()
            except Error as error:
                failures.append(error)
                raise

        results = self.translation.node(
            SourceNode(label, kind, read, None, (kind,)), noting_failure
        )
        if failures:
            with blaming(f"node {label!r}"):
                raise failures[0]
        return results

    def _primitive(self, label: str, kind: str, node: Any, inputs: list[Any]) -> Any:
        match kind, inputs:
            case "UpdateState" | "Print", _:
                return Token.STATE
            case "Depend", [value, *_]:
                return value
            case "Load", [value, *_]:
                return value.load() if isinstance(value, Cell) else value
            case "TensorMove", [Cell() as cell]:
                return Cell(cell.tensor, is_spoiled=cell.is_spoiled)
            case "MakeTuple" | "make_list" | "MakeList" | "RealMakeTuple", _:
                return self._tuple(inputs)
            case "TupleGetItem" | "list_getitem" | "RealTupleGetItem", [
                tuple() as items,
                int() as place,
            ] if -len(items) <= place < len(items):
                return items[place]
            case "Partial", [Closure(graph, bound), *more]:
                return Closure(graph, (*bound, *more))
            case "Switch", [condition, first, second]:
                return self._choice(label, "If", condition, (first, second))
            case "switch_layer" | "SwitchLayer", [index, tuple() as options] if options:
                return self._choice(label, "Case", index, options)
        return self._operator(label, kind, node, [x for x in inputs if x is not Token.STATE])

    def _tuple(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """Tuples of tuples could double in size from node to node."""
        count, depth, level = 0, 0, list(items)
        while level:
            count, depth = count + len(level), nested(depth)
            if count > _LARGEST_TUPLE:
                raise UnsupportedError(f"a tuple may hold at most {_LARGEST_TUPLE} values")
            level = [x for item in level if type(item) is tuple for x in item]
        return tuple(items)

    def _choice(self, label: str, kind: str, given: Any, options: tuple[Any, ...]) -> Any:
        if not isinstance(given, Cell | int):
            raise FormatError("its condition must be a tensor or a number")
        if not all(isinstance(x, Closure | Choice) for x in options):
            raise UnsupportedError("gelite switches only between graphs")

        def lower() -> list[Traced]:
            selector = scalar(cells.as_tensors(given)[0])
            return [selector if kind == "If" else op.FloorMod(selector, len(options))]

        return Choice(kind, self._control(label, "Switch", [given], lower)[0], options)

    def _operator(self, label: str, kind: str, node: Any, inputs: list[Any]) -> Any:
        primitive = self.program.primitives.get(node.op_type.removeprefix(REFERENCE))
        attrs = values.read_attributes((primitive or node).attribute, self.files)
        result = add_operator(
            self.translation, label, kind, inputs, attrs, values.stated_results(node)
        )
        own = (x.tensor for x in cells.leaves(result) if isinstance(x, Cell))
        self.named.update({f"{label}:{at}": tensor for at, tensor in enumerate(own)})
        return result
