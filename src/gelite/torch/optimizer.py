"""The AdamW optimiser, on ApplyAdamW."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gelite import ops
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.torch.library import registered, widened


class AdamW(torch.optim.Optimizer):
    """`torch.optim.AdamW`, with each parameter's step done by ApplyAdamW.

    The state has the same keys, so either optimiser loads the other's `state_dict`.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        rates = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, {**rates, "betas": betas, "amsgrad": amsgrad, "maximize": maximize}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older checkpoints count steps in a Python number, and lack the later settings."""
        super().__setstate__(state)
        for group in self.param_groups:
            group.setdefault("amsgrad", False)
            group.setdefault("maximize", False)
        for kept in self.state.values():
            if "step" in kept and not isinstance(kept["step"], Tensor):
                kept["step"] = torch.tensor(float(kept["step"]), dtype=torch.float32, device="cpu")

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        settings = self.defaults | param_group
        for name in ("lr", "eps", "weight_decay"):
            if not settings[name] >= 0:
                raise ArgumentError(f"AdamW: {name} must be at least 0, got {settings[name]}")
        if len(betas := settings["betas"]) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ArgumentError(f"AdamW: betas must be two numbers in [0, 1), got {betas}")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, after calling `closure` if there is one."""
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._update(parameter, parameter.grad, group)
        return loss

    def _update(self, parameter: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        if grad.is_sparse:
            raise UnsupportedError("AdamW: gradients must be dense, got a sparse one")
        state = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device="cpu")
            for name in ("exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * group["amsgrad"]):
                state[name] = torch.zeros_like(parameter)
        rates = [group["lr"], group["weight_decay"], *group["betas"], group["eps"]]
        _adamw_step(
            parameter,
            state["exp_avg"],
            state["exp_avg_sq"],
            state["max_exp_avg_sq"] if group["amsgrad"] else None,
            grad,
            state["step"],
            [float(rate) for rate in rates],
            group["maximize"],
        )
        state["step"] += 1


@registered(lambda *arguments: None, mutates=("var", "m", "v", "largest_v"))
def _adamw_step(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    largest_v: Tensor | None,
    grad: Tensor,
    steps_taken: Tensor,
    rates: list[float],
    maximize: bool,
) -> None:
    # ApplyAdamW takes its scalars in the dtype of `var`, and 16 bits hold neither 0.999 nor 1e-8.
    wide = [widened(x) for x in (var, m, v)]
    number: Any = np.float64 if var.dtype == torch.float64 else np.float32
    lr, decay, beta1, beta2, epsilon = map(number, rates)
    powers = (number(float(beta) ** steps_taken.item()) for beta in (beta1, beta2))
    ceiling = None if largest_v is None else widened(largest_v)
    inputs = [*wide, *powers, lr, decay, beta1, beta2, epsilon, widened(grad), ceiling]
    ops.ApplyAdamW(*inputs, amsgrad=ceiling is not None, maximize=maximize)
    for tensor, updated in zip((var, m, v), wide, strict=True):
        if updated is not tensor:
            tensor.copy_(updated)
    if largest_v is not None:
        torch.maximum(largest_v, v, out=largest_v)
