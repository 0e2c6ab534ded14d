"""Random operators, in layers: Philox blocks, an instance's stream of them, and distributions."""

from gelite.ops.random import bounded_normal, choosing, gamma, gamma_grad, plain, poisson

__all__ = ["bounded_normal", "choosing", "gamma", "gamma_grad", "plain", "poisson"]
