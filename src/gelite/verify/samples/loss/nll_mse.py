"""Cases of NLLLoss, MseLoss and their gradients."""

from gelite.core.dtypes import DEVICE_FLOATS, INDICES
from gelite.verify.samples.draw import Arguments, Draw
from gelite.verify.samples.forms import forms


@forms("MseLoss", "MseLossGrad", dtypes=DEVICE_FLOATS)
def _mse(draw: Draw) -> Arguments:
    shape, reduction = draw.shape(), draw.choice("none", "mean", "sum")
    return {
        "predict": draw.tensor(shape),
        "label": draw.tensor(shape),
        "dout": draw.tensor(shape if reduction == "none" else ()),
        "reduction": reduction,
    }


@forms("NLLLoss", "NLLLossGrad", dtypes=DEVICE_FLOATS)
def _nll(draw: Draw) -> Arguments:
    rows, classes = draw.shape(2)
    classes, reduction = max(classes, 1), draw.choice("none", "mean", "sum")
    return {
        "x": draw.uniform((rows, classes), -8, 0),
        "y_grad": draw.tensor((rows,) if reduction == "none" else ()),
        "target": draw.integers((rows,), 0, classes - 1, draw.choice(*INDICES)),
        "weight": draw.uniform((classes,), 0.5, 2),
        "total_weight": draw.uniform((), 1, 9),
        "reduction": reduction,
        "ignore_index": draw.choice(-100, 1),
    }
