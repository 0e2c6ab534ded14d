"""Cases of the losses that are compositions, or work on classes, sequences and points."""

from typing import Any

from gelite.verify.samples.patterns import patterned, product_of, sum_of

_TERMS = "predict label dout grads x target self input grad weight pos_weight: n,m"

patterned("LpLoss MSELossV2 SoftMarginLoss SigmoidCrossEntropyWithLogitsV2 L2Loss", _TERMS)
patterned("L1LossGrad SoftMarginLossGrad KlDivLossGrad SigmoidCrossEntropyWithLogitsGradV2", _TERMS)
patterned("SmoothL1LossV2 SmoothL1LossGradV2", _TERMS, sigma=(1.0, 0.5))
patterned(
    "KLDivV2", _TERMS, terms=lambda given: sum_of("x")(given) if given["reduction"] == "sum" else 4
)

_CLASSES: dict[str, Any] = {"ignore_index": (-100, 0), "label_smoothing": (0.0, 0.2)}
patterned(
    "CrossEntropyLoss",
    "input: n,c; target: n; weight: c",
    lse_square_scale_for_zloss=(0.5,),
    terms=product_of("input"),
    **_CLASSES,
)
patterned(
    "CrossEntropyLossGrad",
    "log_prob: n,c; target: n; weight: c",
    grad_loss=lambda draw, s: draw.tensor([s.n if s.reduction == "none" else 1]),
    terms=product_of("grad_loss"),
    **_CLASSES,
)
patterned(
    "CrossEntropySumExpAndIndexLogit",
    "vocab_parallel_logits: n,v; target global_logits_max: n",
    vocab_start_index=(0, 1),
    vocab_end_index=lambda draw, s: s.v + s.vocab_start_index,
)
patterned(
    "FusedCrossEntropyLossWithMaxSum",
    "vocab_parallel_logits: n,v; logits_max sum_exp_logits predicted_logits: n",
)
patterned("MultilabelMarginLoss", "x target: n,C")
patterned("CTCLossV2", "log_probs: 2T,n,C; targets: n,S; input_lengths target_lengths: n")
patterned("ChamferDistance", "xyz1 xyz2: 2,b,5N")
