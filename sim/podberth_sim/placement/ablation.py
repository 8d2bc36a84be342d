"""How an experiment may alter the learned policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from podberth_model.network.forward import Layers
from podberth_model.network.schema import Schema
from podberth_model.placement.decide import Network
from podberth_sim.placement.world import World


class Ablation(ABC):
    """The learned policy less one of its ideas. Its models are of another kind, which the server refuses."""

    name: ClassVar[str]
    schema: ClassVar[Schema[Any]]
    rule: ClassVar[Mapping[str, float] | None] = None  # in place of the scenario's

    @abstractmethod
    def network(self, world: World, layers: Layers, features: Sequence[str]) -> Network:
        """Prepare the world, and return what stands in for the plain forward pass."""
