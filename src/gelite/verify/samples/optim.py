"""Cases of ApplyAdamW."""

from gelite.verify.samples.draw import Arguments, Draw, largest_of, sampler


@sampler("ApplyAdamW", terms=largest_of("m"))
def _adamw(draw: Draw) -> Arguments:
    shape, amsgrad, steps_taken = draw.shape(), draw.flag(), draw.choice(0, 1, 20)
    beta1, beta2 = 0.9, 0.99  # bfloat16 would round 0.999 to 1
    scalars = {
        "beta1_power": beta1**steps_taken,
        "beta2_power": beta2**steps_taken,
        "lr": draw.choice(0.001, 0.1),
        "weight_decay": draw.choice(0, 0.01),
        "beta1": beta1,
        "beta2": beta2,
        "epsilon": 1e-4,
    }
    scalar_shape = draw.choice((), (1,))
    return {
        "var": draw.tensor(shape),
        "m": draw.tensor(shape, scale=0.5),
        "v": draw.uniform(shape, 0.01, 1),
        **{name: draw.array(value).reshape(scalar_shape) for name, value in scalars.items()},
        "grad": draw.tensor(shape),
        **({"max_grad_norm": draw.uniform(shape, 0, 1)} if amsgrad else {}),
        "amsgrad": amsgrad,
        "maximize": draw.flag(),
    }
