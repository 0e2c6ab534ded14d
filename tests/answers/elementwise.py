import torch

from tests.answers import answer


@answer("Softplus")
def softplus(x):
    return torch.logaddexp(x, torch.zeros_like(x))
