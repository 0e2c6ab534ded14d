"""The specs of a graph's tensors from the declared shapes alone, past whatever cannot run."""

from collections.abc import Sequence

from gelite.backends import REFERENCE
from gelite.core.errors import Error
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.construction import Mode, Specialiser
from gelite.graph.compile.evaluation import LARGEST_SHAPE_ARITHMETIC
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Descriptor, tensor_name
from gelite.graph.model.problems import Problem
from gelite.graph.model.pytorch_names import hinted_spec
from gelite.graph.passes.simplify.folding import folded


class _DeclaredStep(Step):
    """A step that is only looked at, so patterns may match it whatever is known of its shapes."""

    def matches(self, labels: Sequence[str]) -> bool:
        return not labels or self.operator.label in labels


class Declared(Specialiser):
    """The steps of a flow at the shapes that its inputs declare."""

    step_type = _DeclaredStep

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow, flow.inputs | flow.variables, REFERENCE, Mode())


def infer_specs(
    flow: Flow, specialiser: Declared | None = None
) -> tuple[dict[str, TensorSpec], list[Problem]]:
    """The spec of each tensor that has one, and the needed nodes that break their shape rule.

    Behind a node that cannot be inferred, the check goes on with what the file says of its outputs.
    `specialiser` receives the steps.
    """
    specs = {tensor_name(name): spec for name, spec in (flow.inputs | flow.variables).items()}
    specs |= {tensor_name(name): TensorSpec.of(array) for name, array in flow.constants.items()}
    specialiser = specialiser or Declared(flow)
    needed = flow.needed()
    problems = []
    hinted = any("_meta" in desc.attrs for node in flow.order for desc in node.output_descs)
    for node in flow.order:
        try:
            if specialiser.can_add(node.name):
                specialiser.add(node.name)
            if step := specialiser.steps.get(node.name):
                for index, value in enumerate(_outputs_of(specialiser.program, step)):
                    specs[tensor_name(node.name, index)] = value.spec.with_shape(value.spec.shape)
        except Error as error:
            if node.name in needed:
                reason = str(error).removeprefix(f"{node.mention}: ")
                fault = type(error)(reason)
                problems.append(Problem(node.name, fault, pytorch_node=node.pytorch_node))
        if not specialiser.has(node.name):
            stated = enumerate(map(hinted_spec if hinted else _described_spec, node.output_descs))
            assumed = {index: spec for index, spec in stated if spec}
            specialiser.assume(node.name, assumed)
            specs |= {tensor_name(node.name, index): spec for index, spec in assumed.items()}
    if not problems and not flow.problems(needed):
        for tensor in flow.outputs:
            try:
                specialiser.value(tensor)
            except Error as error:
                problems.append(Problem(None, error))
    return specs, problems


def _described_spec(desc: Descriptor) -> TensorSpec | None:
    """A scalar is what a descriptor says that nobody has filled in."""
    return TensorSpec(desc.shape, desc.dtype) if desc.shape and desc.dtype else None


def _outputs_of(program: Program, step: Step) -> tuple[Value, ...]:
    """The outputs of a new step, after small constants have taken the place of those they can."""
    step.outputs = tuple(folded(program, step, LARGEST_SHAPE_ARITHMETIC)) or step.outputs
    return step.outputs
