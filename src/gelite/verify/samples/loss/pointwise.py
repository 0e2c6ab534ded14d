"""Cases of the element-by-element losses."""

from gelite.core.tensor_spec import Shape
from gelite.verify.samples.draw import Arguments, Draw, largest_of, sampler


def _logits_and_targets(draw: Draw, shape: Shape) -> Arguments:
    return {"predict": draw.tensor(shape, scale=4), "target": draw.uniform(shape, 0, 1)}


@sampler("SigmoidCrossEntropyWithLogits", terms=largest_of("predict"))
def _sigmoid(draw: Draw) -> Arguments:
    return _logits_and_targets(draw, draw.shape())


@sampler("SigmoidCrossEntropyWithLogitsGrad", terms=largest_of("dout"))
def _sigmoid_grad(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {**_logits_and_targets(draw, shape), "dout": draw.tensor(shape)}


@sampler("SmoothL1Loss")
def _smooth_l1(draw: Draw) -> Arguments:
    shape, sigma = draw.shape(), draw.choice(1.0, 0.3, 2.5, 0.0)
    return {"predict": draw.tensor(shape), "label": draw.tensor(shape), "sigma": sigma}


@sampler("SmoothL1LossGrad")
def _smooth_l1_grad(draw: Draw) -> Arguments:
    shape, sigma = draw.shape(), draw.choice(1.0, 0.3, 2.5)
    return {**{name: draw.tensor(shape) for name in ("predict", "label", "dout")}, "sigma": sigma}


def _probabilities(draw: Draw, shape: Shape, weight: Shape) -> Arguments:
    return {
        "x": draw.tensor(shape, scale=0.5) if draw.special else draw.uniform(shape, 0.01, 0.99),
        "y": draw.choice(draw.uniform, draw.integers)(shape, 0, 1),
        **({"weight": draw.uniform(weight, 0, 2)} if draw.flag() else {}),
        "reduction": draw.choice("none", "mean", "sum"),
    }


@sampler("BinaryCrossEntropy")
def _binary(draw: Draw) -> Arguments:
    shape = draw.shape()
    return _probabilities(draw, shape, shape)


@sampler("BinaryCrossEntropyGrad")
def _binary_grad(draw: Draw) -> Arguments:
    shape = draw.shape()
    arguments = _probabilities(draw, shape, draw.choice(shape, draw.broadcastable(shape)))
    full = arguments["reduction"] == "none"
    grad_output = draw.tensor(draw.choice(shape, draw.broadcastable(shape)) if full else ())
    return {**arguments, "grad_output": grad_output}
