"""What atc will make of a model file, as far as its published sources tell."""

from typing import Literal, NamedTuple

BASIS = (
    "This rests on the vendor's published sources of August 2026, not on a run of atc. "
    "Your toolkit may have more plugins, or repair a difference in a later pass."
)
WHOLE_MODEL = "model"  # the type of a finding that is about no node


class Finding(NamedTuple):
    """`adapt` says whether `gelite adapt` has a rewrite for it, which may need fixed shapes."""

    node: str
    type: str
    kind: Literal["refused", "differs", "warning"]
    reason: str
    remedy: str | None
    adapt: bool = False
    certain: bool = True
