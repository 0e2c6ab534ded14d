"""Cases of expert routing."""

from gelite.core.dtypes import bool_, int32
from gelite.verify.samples.draw import Arguments, Draw, largest_of, sampler


def _rows(draw: Draw) -> int:
    return 0 if draw.empty else 1500 if draw.large else draw.size(33)


@sampler("MoeGatingTopKSoftmax")
def _top_k_softmax(draw: Draw) -> Arguments:
    rows, experts = (*draw.choice((), (), (2,)), _rows(draw)), draw.size(129)
    return {
        "x": draw.tensor((*rows, experts)),
        "finished": draw.choice(None, draw.tensor(rows, bool_)),
        "k": draw.integer(1, min(experts, 8)),
    }


@sampler("MoeGatingTopK")
def _top_k(draw: Draw) -> Arguments:
    groups, size = draw.choice(1, 3, 8), draw.size(33) + 1
    kept = draw.integer(1, groups)
    return {
        "x": draw.tensor((_rows(draw), groups * size)),
        "bias": draw.choice(None, draw.valid("MoeGatingTopK", "bias", (groups * size,))),
        "k": draw.integer(1, min(kept * size, 8)),
        "k_group": kept,
        "group_count": groups,
        "group_select_mode": draw.integer(0, 1),
        "norm_type": draw.integer(0, 1),
        "routed_scaling_factor": draw.choice(1.0, 2.5),
    }


@sampler("MoeInitRouting")
def _init_routing(draw: Draw) -> Arguments:
    rows, k = _rows(draw), draw.integer(1, 4)
    return {
        "x": draw.tensor((rows, draw.size(129))),
        "row_idx": draw.valid("MoeInitRouting", "row_idx", (rows, k), int32),
        "expert_idx": draw.integers((rows, k), 0, draw.choice(0, 7, 300), int32),
        "active_num": draw.choice(rows, rows + 1, (rows + 1) // 2),
    }


@sampler("MoeComputeExpertTokens")
def _compute_expert_tokens(draw: Draw) -> Arguments:
    count, shape = draw.size(), draw.shape(1)
    experts = draw.valid("MoeComputeExpertTokens", "sorted_experts", shape, num_experts=count + 1)
    return {"sorted_experts": experts, "num_experts": count}


def _finalize(draw: Draw, k: int, mode: int) -> Arguments:
    rows, width, experts = _rows(draw), draw.size(129), draw.integer(1, 5)
    sent = (experts, draw.integer(1, 4)) if mode % 2 else (rows * k,)
    x = draw.tensor((*sent, width))
    given = {"expanded_x": x, "drop_pad_mode": mode}
    label = "MoeFinalizeRoutingV2"
    return {
        "expanded_x": x,
        "expanded_row_idx": draw.valid(label, "expanded_row_idx", (rows * k,), int32, **given),
        "x1": draw.tensor((rows, width)),
        "x2": draw.choice(None, draw.tensor((rows, width))),
        "bias": draw.tensor((experts, width)),
        "scales": draw.valid(label, "scales", (rows, k)),
        "expert_idx": draw.integers((rows, k), 0, experts - 1, int32),
    }


@sampler("MoeFinalizeRouting", terms=largest_of("expanded_x"))
def _finalize_routing(draw: Draw) -> Arguments:
    arguments = _finalize(draw, draw.integer(1, 4), 0)
    arguments["expanded_expert_idx"] = arguments.pop("expert_idx")
    return arguments


@sampler("MoeFinalizeRoutingV2", terms=largest_of("expanded_x"))
def _finalize_routing_v2(draw: Draw) -> Arguments:
    k, mode = draw.integer(1, 4), draw.integer(0, 3)
    absent = draw.choice((), ("bias",), ("x1", "x2", "bias", "expert_idx"))
    absent += ("scales",) * (k == 1 and draw.flag())
    return _finalize(draw, k, mode) | dict.fromkeys(absent) | {"drop_pad_mode": mode}
