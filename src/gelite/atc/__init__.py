"""What gelite knows of atc, the vendor's compiler, and of the chips that it compiles for."""

from gelite.atc.simulation import simulate

__all__ = ["simulate"]
