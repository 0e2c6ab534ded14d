import math

import torch
from torch.optim.adamw import adamw

from tests.answers import answer


@answer("ApplyAdamW")
def apply_adamw(var, m, v, grad, max_grad_norm, amsgrad, maximize, **scalars):
    scalars = {name: x.item() for name, x in scalars.items()}
    beta1, beta2 = scalars["beta1"], scalars["beta2"]
    # PyTorch derives both bias corrections from one count of steps, while the operator is given
    # two rounded powers. So the count fits the second, and the rate makes up for the first.
    steps = math.log(scalars["beta2_power"], beta2)
    ratio = (1 - beta1 ** (steps + 1)) / (1 - scalars["beta1_power"] * beta1)
    adamw(
        *([var], [grad], [m], [v], [max_grad_norm] if amsgrad else []),
        [torch.tensor(steps, dtype=torch.float64)],
        beta1=beta1,
        beta2=beta2,
        lr=scalars["lr"] * ratio,
        weight_decay=scalars["weight_decay"] / ratio,
        eps=scalars["epsilon"],
        amsgrad=amsgrad,
        maximize=maximize,
    )
    return var, m, v
