"""What the demo sends. CPU is in cores and memory in bytes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    name: str
    cpu: float
    memory: float
    gpus: int = 0
    card_model: int = 0
    price: float = 0  # For an hour.


@dataclass(frozen=True)
class Pod:
    name: str
    cpu: float
    memory: float
    gpus: int = 0
    card_models: tuple[int, ...] | None = None  # Those that it accepts, if not all.
    owner: tuple[str, str] | None = None  # Kind and name.
    # What it uses once it runs. No scheduler is told before that.
    used_cpu: float = 0
    used_memory: float = 0


@dataclass(frozen=True)
class Workload:
    """Pods arrive one at a time and stay. If `measured`, their usage is reported after each wave."""

    nodes: list[Node]
    waves: list[list[Pod]]
    measured: bool

    @property
    def pods(self) -> list[Pod]:
        return [pod for wave in self.waves for pod in wave]

    @property
    def gpus(self) -> int:
        return sum(node.gpus for node in self.nodes)
