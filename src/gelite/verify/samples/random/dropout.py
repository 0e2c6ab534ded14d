"""Cases of the dropout family."""

import numpy as np

from gelite.core.dtypes import DEVICE_FLOATS, INDICES, bool_, int64, uint8
from gelite.core.rules import round_up
from gelite.verify.samples.draw import Arguments, Draw, sampler
from gelite.verify.samples.random.distributions import seeds, shape_input


def _probability(draw: Draw) -> float:
    usual = draw.integer(5, 95) / 100
    return draw.choice(0.0, 1.0, usual) if draw.special else usual


def _shape_and_prob(draw: Draw) -> Arguments:
    return {"shape": shape_input(draw, draw.shape()), "prob": draw.array(_probability(draw))}


@sampler("DropOutGenMask", "DropOutGenMaskV3", dtypes=DEVICE_FLOATS)
def _gen_mask(draw: Draw) -> Arguments:
    return {**_shape_and_prob(draw), **seeds(draw)}


@sampler("StatelessDropOutGenMask", dtypes=DEVICE_FLOATS)
def _stateless_gen_mask(draw: Draw) -> Arguments:
    offset = draw.integers((draw.choice(1, 2, 2),), -9, 2**40, int64)
    return {
        **_shape_and_prob(draw),
        "seed": draw.integers((), -999, 999, draw.choice(*INDICES)),
        "seed1": np.array(0, int64),
        **draw.choice({}, {"offset": offset}, {"offset": offset}),
    }


@sampler("DropOutDoMask")
def _do_mask(draw: Draw) -> Arguments:
    x = draw.tensor(draw.shape())
    return {
        "x": x,
        "mask": draw.integers((round_up(x.size, 128) // 8,), 0, 255, uint8),
        "keep_prob": draw.array(np.full(draw.choice((), (1,)), _probability(draw))),
    }


@sampler("DropOutDoMaskV3D")
def _do_byte_mask_d(draw: Draw) -> Arguments:
    x = draw.tensor(draw.shape())
    shape = draw.choice(x.shape, (round_up(x.size, 16),))
    mask = draw.integers(shape, 0, 1, draw.choice(uint8, bool_))
    return {"x": x, "mask": mask, "keep_prob": _probability(draw)}


@sampler("DropOutDoMaskV3")
def _do_byte_mask(draw: Draw) -> Arguments:
    arguments = _do_byte_mask_d(draw)
    return {**arguments, "keep_prob": draw.array(arguments["keep_prob"])}


@sampler("Dropout")
def _dropout(draw: Draw) -> Arguments:
    return {
        "x": draw.tensor(draw.shape()),
        "dropout_ratio": draw.integer(5, 95) / 100,
        "scale_train": draw.flag(),
        "training": draw.large or draw.choice(True, True, False),
        **seeds(draw),
    }
