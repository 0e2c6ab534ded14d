"""Cases of ApplyAdamW."""

from gelite.verify.samples.draw import Arguments, Draw, largest_of, sampler
from gelite.verify.samples.patterns import patterned, product_of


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


_NUMBERS = "alpha lr momentum beta1_power beta2_power beta1 beta2 epsilon l1 l2 lr_power"
patterned(
    "AssignAdd AssignSub ApplyGradientDescent ApplyMomentum ApplyKerasMomentum "
    "InplaceApplyKerasMomentum ApplyAdagradD ApplyAdam ApplyAdamD",
    f"var ref value delta accum m v grad: *,n; {_NUMBERS}: 1",
    terms=product_of("var", "ref"),
)
patterned(
    "ApplyFtrl",
    f"var accum linear grad: *,n; {_NUMBERS}: ",
    terms=lambda given: 4 * product_of("var")(given) / float(given["lr"]),
)
patterned(
    "ApplyAdamWV2",
    "var m v grad: n,k; step: 1",
    max_grad_norm=lambda draw, s: draw.uniform(s.shape("n,k"), 0.1, 1) if s.amsgrad else None,
    lr=(0.01,),
    beta1=(0.9,),
    beta2=(0.99,),
)
patterned(
    "AdamApplyOne AdamApplyOneWithDecay AdamApplyOneWithDecayAssign",
    "input0 input1 input2 input3: *,n; input4 mul0_x mul1_x mul2_x mul3_x mul4_x add2_y: 1",
    terms=product_of("input3"),
)
