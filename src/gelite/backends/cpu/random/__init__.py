"""Kernels of the random operators. Each lane of a vector computes one Philox block."""

from gelite.backends.cpu.random import (
    bounded_normal,
    choosing,
    gamma,
    gamma_grad,
    plain,
    poisson,
    truncated,
)

__all__ = ["bounded_normal", "choosing", "gamma", "gamma_grad", "plain", "poisson", "truncated"]
