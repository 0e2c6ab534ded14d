"""Registration with `torch.library`, which lets autograd and `torch.compile` see an operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def like_first(first: Tensor, *others: Any) -> Tensor:
    return first.new_empty(first.shape)


def registered(
    fake: Callable[..., Any] = like_first, mutates: tuple[str, ...] = ()
) -> Callable[[Callable[..., Any]], Any]:
    """Make `_name` into `torch.ops.gelite.name`. `fake` gives its outputs without computing."""

    def register(function: Callable[..., Any]) -> Any:
        name = f"gelite::{function.__name__.removeprefix('_')}"
        operator = torch.library.custom_op(name, function, mutates_args=mutates)
        operator.register_fake(fake)
        return operator

    return register


def gradient_of(
    operator: Any, saving: Callable[..., tuple[Any, ...]]
) -> Callable[[Callable[..., Any]], None]:
    """Attach a backward pass. It is called with the first output's gradient and with what `saving`
    picked from the inputs and outputs, and returns the gradients of the leading inputs.

    Further outputs only serve the backward pass, and have no gradient.
    A gradient that is rarely wanted may be returned as a function, to be called only if it is.
    """

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = output if isinstance(output, tuple) else (output,)
        ctx.mark_non_differentiable(*outputs[1:])
        ctx.set_materialize_grads(False)
        kept = saving(*inputs, *outputs)
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in kept))
        ctx.others = [None if isinstance(x, Tensor) else x for x in kept]

    def attach(backward: Callable[..., Any]) -> None:
        def run(ctx: Any, grad: Tensor | None, *unused: None) -> tuple[Any, ...]:
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            saved = (other if x is None else x for x, other in pairs)
            leading = () if grad is None else backward(grad, *saved)
            results = [None] * len(ctx.needs_input_grad)
            for index, result in enumerate(leading):
                if ctx.needs_input_grad[index]:
                    results[index] = result() if callable(result) else result
            return tuple(results)

        operator.register_autograd(run, setup_context=save)

    return attach


def inputs_only(*inputs_and_output: Any) -> tuple[Any, ...]:
    """What to save, for an operator with one output that its gradient does not need."""
    return inputs_and_output[:-1]


def widened(tensor: Tensor) -> Tensor:
    """16-bit floats in float32, and any other tensor as it is."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
