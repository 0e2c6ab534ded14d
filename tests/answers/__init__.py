"""For every operator, an answer that owes nothing to gelite.

Each module here serves one family. A function marked `@answer` gets the arguments that the
operator's sampler draws, as far as it names them, with defaults filled in and floats in float64:

    @answer("Softplus")
    def softplus(x):
        return torch.logaddexp(x, torch.zeros_like(x))

Tensors are PyTorch's, or with `arrays=True` NumPy's. It returns the outputs, with None for one that
it says nothing of, or raises `NoAnswer` for a case that its source does not cover.
`tests/ops/test_answers.py` holds the reference to it, in every dtype.

Where no such function can be written, as for random operators, a test with values that were
recorded from a peer or worked by hand is marked `@pytest.mark.answers("Name", ...)`.
"""

from collections.abc import Callable
from typing import NamedTuple


class NoAnswer(Exception):
    pass


class Answer(NamedTuple):
    function: Callable
    arrays: bool


ANSWERS: dict[str, Answer] = {}


def answer(*labels, arrays=False):
    def register(function):
        ANSWERS.update(dict.fromkeys(labels, Answer(function, arrays)))
        return function

    return register
