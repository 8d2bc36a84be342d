"""The cluster state by name, for callers whose nodes and pods come and go. Not thread-safe."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from podberth_model.cluster import demand
from podberth_model.cluster.bill import bill
from podberth_model.cluster.facts import MIN_ON_DEMAND, Tenure
from podberth_model.cluster.node import (
    ANY_CARD,
    ARCHITECTURES,
    CALM,
    CARD,
    CARD_MODELS,
    EXTENDED,
    HOT_CPU,
    HOT_MEMORY,
    NO_SAMPLE,
    NOWHERE,
    UNKNOWN,
    Node,
    PodRow,
)
from podberth_model.cluster.price_list import NodePrice
from podberth_model.cluster.prices import estimate_price, hourly_prices, price_of
from podberth_model.cluster.state import (
    State,
    absorb_samples,
    estimate,
    new_nodes,
    new_owners,
    new_pods,
    note_arrival,
    open_nodes,
    place,
    release,
)
from podberth_model.compiled import Floats, Ints, Table, kernel, new_table
from podberth_model.placement.measures import expected_use
from podberth_model.placement.narrowing import Totals, narrow, scoring_would_overrule
from podberth_model.placement.rows import Rows

# Owners with no pod left keep their usage history, so that the next run of a workload starts from it.
IDLE_OWNERS = 4096
# Row 0 of the pods is the pod being decided, and row 0 of the owners has no pods and no history.
_ASKING = _NOBODY = 0
# Keeps sums of requests exact in a double, and counts of cards inside an integer.
_MOST = float(2**46)
_Record = TypeVar("_Record")


@dataclass(frozen=True, slots=True)
class Resources:
    cpu: float = 0  # millicores
    memory: float = 0  # bytes
    gpus: int = 0
    extended: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Pod:
    requests: Resources
    owner: str = ""  # pods of one owner are expected to use the same; empty for none
    daemon: bool = False  # a DaemonSet or static pod, which does not keep a node in use
    card_models: frozenset[str] = frozenset()  # empty for any
    stateful: bool = False
    revision: int = 0  # differs between an owner's ReplicaSets
    replicated: bool = False  # the floor applies to its workload
    selects_architecture: bool = False
    tenure: Tenure = Tenure.MOVABLE
    # As `_write_pod` takes them. Replicas share one object, so these are worked out once.
    amounts: tuple[float, float, int] = field(init=False, repr=False, compare=False)
    traits: tuple[bool, bool, int, bool, bool, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        asked = self.requests
        amounts = _amount(asked.cpu), _amount(asked.memory), int(_amount(asked.gpus)) * CARD
        kind = self.daemon, self.stateful, self.revision, self.replicated, self.selects_architecture
        object.__setattr__(self, "amounts", amounts)
        object.__setattr__(self, "traits", (*kind, self.tenure.value))


_UNPRICED = NodePrice()


class Outlook(NamedTuple):
    """A node's figures, and its expected use with one more pod."""

    cpu: float
    memory: float
    gpus: float
    cpu_requested: float
    memory_requested: float
    gpus_requested: float
    pods: float
    cpu_used: float
    memory_used: float
    cpu_used_after: float
    memory_used_after: float
    measured: float
    strained: float
    price: float
    listed: float
    refusing: float
    in_use: float
    typical_price: float  # the unit of a gain


class Summary(NamedTuple):
    nodes: int
    nodes_in_use: int
    hot_nodes: int
    stranded_gpus: int
    hourly_cost: float  # of the nodes in use
    paid_cost: float  # of all that are there, empty or not
    work_cost: float
    estimated_prices: int  # nodes


@kernel
def _write_pod(
    pods: Table[PodRow],
    row: int,
    cpu: float,
    memory: float,
    gpu: int,
    models: int,
    owner: int,
    daemon: bool,
    stateful: bool,
    revision: int,
    replicated: bool,
    selects_architecture: bool,
    tenure: int,
    min_on_demand: int,
) -> None:
    pod = pods[row]
    pod.cpu, pod.memory, pod.gpu, pod.card_models = cpu, memory, gpu, models
    pod.owner, pod.daemon, pod.wants_extended = owner, daemon, False
    pod.stateful, pod.revision, pod.leaving = stateful, revision, False
    pod.replicated, pod.selects_architecture = replicated, selects_architecture
    pod.tenure, pod.min_on_demand = tenure, min_on_demand
    pod.extended[:] = 0.0


@kernel
def _write_samples(table: Table[Any], rows: Ints, uses: Floats) -> None:
    for row in range(len(table)):
        table[row].cpu_sample = table[row].memory_sample = NO_SAMPLE
    for line, row in enumerate(rows):
        cpu, memory = uses[line, 0], uses[line, 1]
        if row >= 0 and 0 <= cpu < np.inf and 0 <= memory < np.inf:
            table[row].cpu_sample, table[row].memory_sample = min(cpu, _MOST), min(memory, _MOST)


@kernel
def _summarise(state: State) -> None:
    demand.summarise(state.demand[0], state.nodes)


@kernel
def _outlook(state: State, row: int, rows: Ints, out: Floats) -> None:
    pod = state.pods[row]
    estimate(pod, state.owners[pod.owner], state.demand[0])
    for line in range(len(rows)):
        node = state.nodes[rows[line]]
        cpu, _, memory = expected_use(node)
        measured = node.cpu_sample >= 0
        figures = Outlook(
            node.cpu,
            node.memory,
            float(node.gpus),
            node.cpu_requested,
            node.memory_requested,
            float(node.gpus - node.idle_cards),
            float(node.pods),
            cpu,
            memory,
            max(node.cpu_now + pod.cpu_now, 0.0 if measured else node.cpu_requested + pod.cpu),
            max(node.memory_now + pod.memory_now, 0.0 if measured else node.memory_requested + pod.memory),
            1.0 * measured,
            1.0 * (node.strain != CALM and not node.refusing),
            price_of(node, state.demand[0].estimate_scale),
            1.0 * node.listed,
            1.0 * node.refusing,
            1.0 * (node.work_pods > 0),
            state.demand[0].typical_price,
        )
        for column in range(len(figures)):
            out[line, column] = figures[column]


def work_cost(nodes: Table[Node]) -> float:
    """Return the estimated price of the room that work requests. No placement changes it."""
    real = nodes[~nodes["virtual"]]
    cards = (real["gpus"] - real["idle_cards"]) / np.maximum(real["slices"], 1)
    return estimate_price(float(real["work_cpu"].sum()), float(real["work_memory"].sum()), cards.sum(), False)


@kernel
def stranded_gpus(state: State) -> int:
    recent, stranded = state.demand[0], 0
    for row in range(len(state.nodes)):
        node = state.nodes[row]
        wanted = usable = False
        if node.pod_slots == 0 or node.idle_cards <= 0:
            continue
        for entry in range(recent.tracked):
            if recent.gpu[entry] > 0 and recent.weight[entry] > demand.RECENT:
                wanted = True
                usable |= (
                    recent.gpu[entry] <= node.gpu_room
                    and recent.cpu[entry] <= node.cpu - node.cpu_requested
                    and recent.memory[entry] <= node.memory - node.memory_requested
                    and node.pods < node.pod_slots
                    and (recent.card_models[entry] >> node.card_model) & 1 == 1
                )
        stranded += node.idle_cards if wanted and not usable else 0
    return stranded


def _amount(value: float) -> float:
    return float(round(min(value, _MOST))) if value > 0 else 0.0


def _grown(table: Table[_Record], row: int, new: Callable[[int], Table[_Record]]) -> Table[_Record]:
    if row < len(table):
        return table
    larger = new(len(table) * 3 // 2)
    larger[: len(table)] = table
    return larger


def _number(numbers: dict[str, int], name: str, limit: int) -> int | None:
    if name not in numbers and len(numbers) < limit:
        numbers[name] = len(numbers)
    return numbers.get(name)


class FoundPods:
    """Pods' rows, looked up while another thread may be changing the cluster."""

    def __init__(self, pods: Rows, keys: Sequence[str]) -> None:
        self._pods, self._since = pods, pods.removals
        # A generator, unlike one long call into C, lets other threads run meanwhile.
        self._rows = np.fromiter((pods.get(key, NOWHERE) for key in keys), np.int32, len(keys))

    def rows(self) -> Ints:
        """Return the rows, with -1 for a pod that has left since. Nothing may change the cluster now."""
        freed_at = np.array(self._pods.freed_at)
        return np.where(freed_at[self._rows] > self._since, np.int32(NOWHERE), self._rows)


class Cluster:
    """Nodes by name and pods by key.

    It tells apart the first 8 extended resources that pods request and the first 62 card models. Others
    do not affect the ranking; kube-scheduler still checks that they fit.
    """

    def __init__(self, min_on_demand: int = MIN_ON_DEMAND) -> None:
        self._min_on_demand, self.marked_nodes = min_on_demand, 0
        self.state = State(
            new_nodes(64), new_pods(256), new_owners(64), new_table(demand.Demand, 1), np.zeros(64, np.int32)
        )
        self._nodes = Rows()  # present nodes, and absent ones that pods are still on
        self._present: dict[str, int] = {}
        self._devices: dict[str, Mapping[str, float]] = {}
        self._pods = Rows(reserved=1)
        self._owners = Rows(reserved=1)
        self._idle_owners: dict[str, None] = {}
        self._extended: dict[str, int] = {}
        self._card_models, self._zones, self._architectures = {"": 0}, {"": UNKNOWN}, dict[str, int]()
        self._nodes_changed = False
        self._asked: tuple[Pod | None, int] = None, _NOBODY  # What the scratch row holds, and its owner.

    def set_node(
        self,
        name: str,
        *,
        allocatable: Resources,
        pod_slots: int,
        card_model: str = "",
        price: NodePrice = _UNPRICED,
    ) -> None:
        row = self._present[name] = self._node_row(name)
        self._devices[name] = allocatable.extended
        node: Any = self.state.nodes[row]
        gpus = int(_amount(allocatable.gpus))
        node["cpu"], node["memory"] = _amount(allocatable.cpu), _amount(allocatable.memory)
        node["idle_cards"] += gpus - node["gpus"]
        node["gpus"], node["pod_slots"] = gpus, _amount(pod_slots)
        node["card_model"] = _number(self._card_models, card_model, CARD_MODELS) or 0
        for resource, kind in self._extended.items():
            node["extended"][kind] = _amount(allocatable.extended.get(resource, 0))
        node["listed"], node["price"] = price.hourly is not None, price.hourly or 0
        node["spot"], node["virtual"], node["slices"] = price.spot, price.virtual, price.slices
        node["accelerators"] = price.accelerators
        open_nodes(self.state.nodes[row : row + 1])
        self._nodes_changed |= bool(node["offered"] or not self.state.demand["offered_only"][0])

    def set_site(self, name: str, *, zone: str, architecture: str, on_demand: bool, marked: bool) -> None:
        """Say what the floor and the repacker's marks need to know of a node that is present."""
        node: Any = self.state.nodes[self._present[name]]
        number = _number(self._architectures, architecture, ARCHITECTURES) if architecture else None
        node["zone"] = self._zones.setdefault(zone, len(self._zones))
        node["architecture"] = 0 if number is None else 1 << number
        self.marked_nodes += marked - bool(node["marked"])
        node["on_demand"], node["marked"] = on_demand, marked

    def set_leaving(self, key: str) -> None:
        """A pod that is stopping holds its room, but the floor cannot count on it."""
        if (row := self._pods.get(key)) is not None:
            self.state.pods["leaving"][row] = True

    def set_refusing(self, name: str, refusing: bool) -> None:
        """A node whose kubelet fails new pods ranks last."""
        if (row := self._present.get(name)) is not None:
            self.state.nodes["refusing"][row] = refusing
            open_nodes(self.state.nodes[row : row + 1])

    def remove_node(self, name: str) -> None:
        """Forget a node. Its pods count again if it comes back before they are removed."""
        if name in self._present:
            self.set_node(name, allocatable=Resources(), pod_slots=0)
            self.set_site(name, zone="", architecture="", on_demand=False, marked=False)
            del self._devices[name]
            self._drop_if_unused(self._present.pop(name))

    def add_pod(self, key: str, pod: Pod, node: str) -> None:
        """Count a pod on a node, in place of any earlier pod with this key."""
        self.remove_pod(key)
        row, node_row = self._pods.add(key), self._node_row(node)
        owner_key = pod.owner or f"\0{key}"
        self._idle_owners.pop(owner_key, None)
        owner = self._owners.add(owner_key)
        if row >= len(self.state.pods) or owner >= len(self.state.owners):
            self.state = self.state._replace(
                pods=_grown(self.state.pods, row, new_pods),
                owners=_grown(self.state.owners, owner, new_owners),
            )
        self._write(row, pod, owner)
        place(self.state, row, node_row, 0)

    def remove_pod(self, key: str) -> None:
        row = self._pods.get(key)
        if row is None:
            return
        node, owner = int(self.state.pods["node"][row]), int(self.state.pods["owner"][row])
        release(self.state, row)
        self._pods.remove(key)
        self._drop_if_unused(node)
        if self.state.owners["first_pod"][owner] == NOWHERE:
            owner_key = self._owners.key(owner)
            remembered = self.state.owners["watched"][owner] or self.state.owners["had_on_demand"][owner]
            if owner_key.startswith("\0") or not remembered:
                self._drop_owner(owner_key)
            else:
                self._idle_owners[owner_key] = None
                if len(self._idle_owners) > IDLE_OWNERS:
                    self._drop_owner(next(iter(self._idle_owners)))

    def record_samples(
        self, node_rows: Ints, node_uses: Floats, pod_rows: Ints, pod_uses: Floats, *, seconds: float
    ) -> None:
        """Replace all samples, `seconds` after the last poll. Each row has a line of CPU and memory."""
        for table, rows, uses in (
            (self.state.nodes, node_rows, node_uses),
            (self.state.pods, pod_rows, pod_uses),
        ):
            _write_samples(table, rows, np.ascontiguousarray(uses, np.float64))
        absorb_samples(self.state, max(float(seconds), 1e-3))
        demand = self.state.demand
        demand["usage_lost"] = demand["cpu_ratio"][0] > 0 and not (self.state.nodes["cpu_sample"] >= 0).any()

    def note_demand(self, pod: Pod) -> None:
        """Count an arriving pod in the mix of recent demand."""
        if not pod.daemon:
            note_arrival(self.state, self.asking(pod))

    def asking(self, pod: Pod) -> int:
        """Write a pod that is not placed yet to a scratch row of the state, and return the row."""
        if self._nodes_changed:
            _summarise(self.state)
            self._nodes_changed = False
        owner = self._owners.get(pod.owner) or _NOBODY
        if self._asked[0] is not pod or self._asked[1] != owner:  # One decision asks several times.
            self._write(_ASKING, pod, owner)
            self._asked = pod, owner
        return _ASKING

    def rows(self, names: Sequence[str] | Mapping[str, Any]) -> Ints:
        """Return each node's row, or -1 for an unknown node."""
        return np.fromiter(map(self._present.get, names, repeat(NOWHERE)), np.int32, len(names))

    def find_pods(self, keys: Sequence[str]) -> FoundPods:
        return FoundPods(self._pods, keys)

    def row(self, name: str) -> int:
        return self._present.get(name, NOWHERE)

    def name(self, row: int) -> str:
        return self._nodes.key(row)

    def names(self, rows: Ints) -> list[str]:
        return list(map(self._nodes.key, rows.tolist()))

    def narrow(self, pod: Pod, rows: Ints, totals: Totals | None, *, scored: bool) -> Ints:
        """Return the known rows that the network should judge."""
        lost = self.state.demand["usage_lost"][0]
        if totals is None and not (
            pod.replicated or self.marked_nodes or len(self._architectures) > 1 or lost
        ):
            return rows
        kept, totals = np.empty_like(rows), totals or Totals.none(len(rows))
        return kept[: narrow(self.state, self.asking(pod), rows, *totals, scored, kept)]

    def scoring_would_overrule(self, pod: Pod, rows: Ints, totals: Totals | None) -> bool:
        return totals is not None and scoring_would_overrule(self.state, self.asking(pod), rows, *totals)

    def outlook(self, pod: Pod, rows: Ints) -> Floats:
        """Return a line of `Outlook` for each known row."""
        out = np.empty((len(rows), len(Outlook._fields)))
        _outlook(self.state, self.asking(pod), rows, out)
        return out

    def signature(self, row: int) -> int:
        """Return a number that is equal for nodes in the same state."""
        return int(self.state.nodes["signature"].item(row))

    def summary(self) -> Summary:
        nodes, present = self.state.nodes, np.fromiter(self._present.values(), np.int32)
        prices = hourly_prices(nodes)
        hot = (nodes["cpu_sample"] > HOT_CPU * nodes["cpu"]) | (
            nodes["memory_sample"] > HOT_MEMORY * nodes["memory"]
        )
        return Summary(
            nodes=len(present),
            nodes_in_use=int(np.count_nonzero(nodes["work_pods"][present])),
            hot_nodes=int(hot[present].sum()),
            stranded_gpus=stranded_gpus(self.state),
            hourly_cost=bill(nodes, prices),
            paid_cost=float(prices.sum()),
            work_cost=work_cost(nodes),
            estimated_prices=int(np.count_nonzero(~(nodes["listed"] | nodes["virtual"])[present])),
        )

    def _write(self, row: int, pod: Pod, owner: int) -> None:
        models = ANY_CARD
        if pod.card_models:
            known = {_number(self._card_models, name, CARD_MODELS) or 0 for name in sorted(pod.card_models)}
            models = sum(1 << model for model in known)
        _write_pod(self.state.pods, row, *pod.amounts, models, owner, *pod.traits, self._min_on_demand)
        for resource, amount in pod.requests.extended.items():
            kind = self._extended_kind(resource) if amount > 0 else None
            if kind is not None:
                self.state.pods["extended"][row, kind] = _amount(amount)
                self.state.pods["wants_extended"][row] = True

    def _extended_kind(self, resource: str) -> int | None:
        new = resource not in self._extended
        if new and (kind := _number(self._extended, resource, EXTENDED)) is not None:
            for name, row in self._present.items():
                self.state.nodes["extended"][row, kind] = _amount(self._devices[name].get(resource, 0))
            open_nodes(self.state.nodes)
        return self._extended.get(resource)

    def _node_row(self, name: str) -> int:
        row = self._nodes.add(name)
        if row >= len(self.state.nodes):
            nodes = _grown(self.state.nodes, row, new_nodes)
            self.state = self.state._replace(nodes=nodes, siblings=np.zeros(len(nodes), np.int32))
        return row

    def _drop_if_unused(self, row: int) -> None:
        name = self._nodes.key(row)
        if name not in self._present and not self.state.nodes["pods"][row]:
            self._nodes.remove(name)
            self.state.nodes[row : row + 1] = new_nodes(1)

    def _drop_owner(self, key: str) -> None:
        self._idle_owners.pop(key, None)
        row = self._owners.remove(key)
        self.state.owners[row : row + 1] = new_owners(1)
