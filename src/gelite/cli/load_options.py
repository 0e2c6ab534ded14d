"""The options that say how a model is loaded, which most commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gelite
from gelite.cli import options

if TYPE_CHECKING:
    from gelite.graph.graph import Graph


class Loading(NamedTuple):
    weights: options.WeightsOption = None
    in_nodes: options.InNodesOption = None
    out_nodes: options.OutNodesOption = None
    allow_outside_paths: options.OutsidePathsFlag = False
    single_rank: options.SingleRankFlag = False
    plugin: options.Plugins = None

    def keywords(self) -> dict[str, Any]:
        """Those of `gelite.load`."""
        return {
            "weights": self.weights,
            "inputs": self.in_nodes,
            "outputs": self.out_nodes,
            "allow_outside_paths": self.allow_outside_paths,
            "single_rank": self.single_rank,
        }

    def load(self, model: Path) -> "Graph":
        return gelite.load(model, **self.keywords())

    def by_option(self) -> dict[str, Any]:
        return {f"--{name.replace('_', '-')}": value for name, value in self._asdict().items()}


with_load_options = options.option_group("loading", Loading)
