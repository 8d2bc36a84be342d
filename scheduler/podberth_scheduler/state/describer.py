"""Turns Kubernetes objects into facts. The repacker and the recorder share it, and so see one cluster."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.cluster.facts import CRITICAL, HOST, MIB, MOST, NODE, REPLACING, Demand, Facts
from podberth_model.cluster.price_list import INSTANCE_TYPE, REGION, PriceList, capacity_type_of
from podberth_model.cluster.rules import GENERAL_SCHEDULERS, PODBERTH
from podberth_scheduler.kube.eligibility import HARD, NodeInfo
from podberth_scheduler.kube.objects import ARCHITECTURE, HOSTNAME, TEMPLATE_HASH, ZONE, Budget, Node, Pod
from podberth_scheduler.kube.requests import Amounts, amounts, devices, pod_requests, whole
from podberth_scheduler.kube.selectors import (
    Selector,
    SelectorIndex,
    matches,
    required_node_terms,
    selector_of,
)
from podberth_scheduler.kube.workloads import Workload
from podberth_scheduler.state import autoscalers, rules
from podberth_scheduler.state.inventory import HeldPod, Inventory, Template
from podberth_scheduler.state.kinds import Kind
from podberth_scheduler.state.names import Names
from podberth_scheduler.state.pod_index import PodFacts, Term
from podberth_scheduler.state.samples import Samples
from podberth_scheduler.state.shapes import card_of, node_price, pod_shape, pod_slots, resources_of
from podberth_scheduler.state.volumes import Mounts, attach_limit, both, zones_in
from podberth_scheduler.state.workloads import is_outdated, replacement_requests, workload_facts


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How the operator wants the cluster read."""

    names: Names = field(default_factory=lambda: Names("", anonymize=False))
    prices: PriceList = field(default_factory=PriceList)
    fixed_nodes: Selector = ()
    namespaces: Selector = ()  # the extender's


class Describer:
    """It names pools and groups as pods first need them, so a node is described after the pods."""

    def __init__(self, inventory: Inventory, reading: Reading) -> None:
        self._inventory, self._reading, self._names = inventory, reading, reading.names
        self.pools: dict[rules.Pool, str] = {}
        self.groups: dict[rules.Group, str] = {}
        self.keys: set[str] = set()  # The topology keys that rules have named.
        self.drivers: set[str] = set()  # Those of the pods' volumes.
        self._selectors: SelectorIndex[rules.Group] = SelectorIndex()
        self.survey()

    @property
    def node_terms(self) -> int:
        """When this count grows, the nodes must be described again."""
        return len(self.keys) + len(self.drivers)

    def survey(self) -> None:
        """Work out again which autoscalers there are."""
        nodes, statuses = self._inventory.nodes.items.values(), self._inventory.node_groups.values()
        self._autoscalers = autoscalers.Autoscalers(nodes, statuses, self._reading.fixed_nodes)

    def cluster(self, now: float, kinds: Iterable[Kind] = ()) -> Facts:
        inventory = self._inventory
        budgets = [self.budget(each, now) for each in inventory.budgets.items.values()]
        templates = {
            each: self._common(each) for each in dict.fromkeys(p.template for p in inventory.pods.values())
        }
        templates = {each: self._in_groups(each.pod, common) for each, common in templates.items()}
        workloads = (
            self.workload(kind, each, now)
            for kind, of in inventory.workloads.items()
            for each in of.items.values()
        )
        return Facts(
            time=now,
            pods=[self._own(pod, templates[pod.template], now) for pod in inventory.pods.values()],
            nodes=[self.node(node, now) for node in inventory.nodes.items.values()],
            workloads=list(filter(None, workloads)),
            budgets=budgets,
            usage=self.usage(now),
            templates=[self._template(kind, now) for kind in kinds],
        )

    def _template(self, kind: Kind, now: float) -> facts.Node:
        managed = self._autoscalers.of_group(kind.group) or self._autoscalers.of(kind.node)
        node = self.node(kind.node, now, managed)
        return replace(node, domains={key: value for key, value in node.domains.items() if key != HOST})

    def pod(self, pod: HeldPod, now: float) -> facts.Pod:
        return self._own(pod, self._in_groups(pod.template.pod, self._common(pod.template)), now)

    def budget(self, budget: Budget, now: float) -> facts.Budget:
        meta, allowed = budget.metadata, min(max(budget.status.disruptions_allowed, 0), MOST)
        group = self._group(
            rules.Group(Term(0, "", selector_of(budget.spec.selector), (meta.namespace,), None))
        )
        expected, desired = budget.status.expected_pods, budget.status.desired_healthy
        strict = not allowed and expected is not None and expected <= desired
        never = budget.spec.max_unavailable in (0, "0%") or budget.spec.min_available == "100%"
        with_spare = bool(expected) and budget.status.current_healthy >= desired and not never
        name = self._names(f"{meta.namespace}/{meta.name}")
        return facts.Budget(now, name, group, allowed, strict, with_spare, never)

    def workload(self, kind: str, item: Workload, now: float) -> facts.Workload | None:
        found = workload_facts(kind, item, now)
        return found and replace(found, name=self._names(found.name))

    def usage(self, now: float) -> facts.Usage | None:
        (nodes, pods), held = self._inventory.usage, self._inventory.pods
        if not (nodes.keys or pods.keys):
            return None
        pods = pods.only([uid in held for uid in pods.keys])
        numbers = [held[uid].number for uid in pods.keys]
        return facts.Usage(now, [*map(self._names, nodes.keys)], *_use(nodes), numbers, *_use(pods))

    def node(self, node: Node, now: float, managed: autoscalers.Management | None = None) -> facts.Node:
        names, info, managed = self._names, NodeInfo.of(node), managed or self._autoscalers.of(node)
        labels, price, taints = (
            info.labels,
            node_price(info, self._reading.prices),
            [t.key for t in info.taints],
        )
        domains = {names(key): names(labels[key]) for key in sorted(self.keys & labels.keys())}
        if labels.get(HOSTNAME) != info.name:
            domains[HOST] = names(labels.get(HOSTNAME, ""))
        by_claims = self._inventory.devices.on(info.name).present
        csi_node = self._inventory.csi_nodes.items.get(("", info.name))
        leaving = next(filter(None, map(autoscalers.LEAVING.get, taints)), "")
        return facts.Node(
            now,
            name=names(info.name),
            room=self._room(
                info.allocatable, {each: attach_limit(csi_node, each) for each in sorted(self.drivers)}
            ),
            pod_slots=min(pod_slots(info), MOST),
            card_model=names(card_of(info).model),
            domains=domains,
            pools=tuple(name for pool, name in self.pools.items() if pool.admits(info)),
            instance_type=names(labels.get(INSTANCE_TYPE, "")),
            capacity_type=capacity_type_of(labels),
            region=names(labels.get(REGION, "")),
            zone=names(labels.get(ZONE, "")),
            architecture=names(labels.get(ARCHITECTURE, "")),
            node_pool=names(next(filter(None, map(labels.get, autoscalers.NODE_POOL_LABELS)), "")),
            price=price.hourly,
            virtual=price.virtual,
            slices=min(price.slices, MOST),
            accelerators=min(
                price.accelerators
                + sum(whole(n) for name, n in by_claims.items() if not info.allocatable.get(name)),
                MOST,
            ),
            autoscaler=managed.autoscaler,
            node_group=names(managed.group),
            group_minimum=managed.minimum,
            group_maximum=managed.maximum,
            kept=managed.kept,
            protected=managed.protected,
            leaving="it is being deleted" if node.metadata.deletion_timestamp else leaving,
            draining=not autoscalers.DRAINING.keys().isdisjoint(taints),
            marked=info.marked,
        )

    def _own(self, pod: HeldPod, common: facts.Pod, now: float) -> facts.Pod:
        names, shared = self._names, pod.template.pod
        return replace(
            common,
            time=now,
            number=pod.number,
            uid=names(pod.uid),
            name=names(f"{shared.metadata.namespace}/{pod.name}"),
            created=min(pod.created, facts.FOR_EVER),
            node=names(pod.node),
            nominated=names(pod.nominated),
            unschedulable=pod.unschedulable,
            ready=pod.ready,
            pinned=common.pinned or pod.named_its_node,
            protected_until=autoscalers.protected_until(shared, pod.started) if common.protected_until else 0,
        )

    def _common(self, template: Template) -> facts.Pod:
        inventory, names, pod, requests = self._inventory, self._names, template.pod, template.requests
        spec, notes, owner, namespace = pod.spec, pod.annotations, pod.controller, pod.metadata.namespace
        shape, kind = pod_shape(pod, requests), owner.kind if owner else ""
        daemon = shape.daemon or notes.mirror is not None or notes.daemon == "true"
        controller = None
        if owner and kind in inventory.workloads:
            controller = inventory.workloads[kind].items.get((namespace, owner.name))
        mounts, local = inventory.volumes.of(pod), autoscalers.local_volumes(pod)
        mountable, left_out = None if mounts.unseen else mounts.terms, mounts.left_out
        if inventory.devices.serves(requests):
            left_out.append("resource claims")
        terms = both(required_node_terms(spec), mountable or ())
        pool = rules.Pool(terms, HARD, spec.tolerations or (), devices(requests), cordons=True)
        ports = [(names.digest(held), names.digest(barred)) for held, barred in rules.host_ports(pod)]
        stated = [self._rule(rule) for rule in rules.pod_rules(pod, inventory.services)]
        serving = inventory.services.selector_for(namespace, pod.metadata.labels or {})
        limits = [amounts(c.resources.limits) for c in spec.containers or () if c.resources]
        return facts.Pod(
            0,
            number=0,
            uid="",
            requests=self._room(requests, self._attached(mounts)),
            owner=names(shape.owner),
            controller=kind if kind in REPLACING else names(kind),
            revision=names.digest(shape.revision) if shape.revision else "",
            deployed=_is_deployed(pod, controller),
            cpu_limit=min(sum(limit.get("cpu", 0) for limit in limits), MOST),
            priority=_priority(pod),
            terminating=pod.metadata.deletion_timestamp is not None,
            daemon=daemon,
            scheduler=spec.scheduler_name
            if spec.scheduler_name in GENERAL_SCHEDULERS
            else names(spec.scheduler_name),
            pinned=daemon or bool(controller and controller.spec.template.spec.node_name),
            excluded=self._excluded(pod),
            pool="" if daemon else self._pool(pool),
            selects_architecture=shape.selects_architecture,
            groups=tuple(dict.fromkeys(group for pair in ports for group in pair)),
            rules=(*stated, *(facts.Rule(Demand.APART, barred, NODE) for _, barred in ports)),
            unmodelled=() if daemon else tuple(dict.fromkeys((*left_out, *rules.unmodelled(pod)))),
            volume_zones=None if mountable is None else tuple(map(names, sorted(zones_in(mountable)))),
            system=namespace == "kube-system",
            beside_podberth=namespace == PODBERTH,
            scratch_volumes=tuple(names(each.name) for each in local if each.empty_dir),
            host_volumes=tuple(map(names, (*(each.name for each in local if each.host_path), *mounts.local))),
            sole_claims=tuple(map(names, dict.fromkeys(mounts.sole))),
            served_by_revision=any(each.key == TEMPLATE_HASH for each in serving),
            safe_to_evict=autoscalers.SAFE_TO_EVICT.get(notes.safe_to_evict or ""),
            protected_until=0 if pod.is_placeholder else autoscalers.protected_until(pod, None),
            replacement=self._replacement(template, controller) if controller else None,
            outdated=controller is not None and is_outdated(pod, controller),
        )

    def _attached(self, mounts: Mounts) -> Counter[str]:
        attached = mounts.attached
        if mounts.unseen:
            nodes = self._inventory.csi_nodes.items.values()
            drivers = {each.name for node in nodes for each in node.spec.drivers or () if each.allocatable}
            attached += Counter(dict.fromkeys(sorted(drivers), mounts.unseen))
        self.drivers.update(attached)
        return attached

    def _replacement(self, template: Template, controller: Workload) -> facts.Room | None:
        # VPA's webhook sizes the new pod as it did this one.
        if template.pod.annotations.vpa_updates is not None:
            return None
        asked, holds = replacement_requests(template.pod, controller), pod_requests(template.pod)
        return (
            self._room(asked, {})
            if any(amount > holds.get(name, 0) for name, amount in asked.items())
            else None
        )

    def _excluded(self, pod: Pod) -> str:
        if pod.opted_out:
            return "has opted out of Podberth"
        labels = self._inventory.namespaces.labels(pod.metadata.namespace)
        return (
            ""
            if matches(self._reading.namespaces, labels)
            else "is outside the extender's namespace selector"
        )

    def _in_groups(self, pod: Pod, common: facts.Pod) -> facts.Pod:
        return replace(common, groups=(*common.groups, *sorted(set(self._groups_of(PodFacts.of(pod, ""))))))

    def _groups_of(self, pod: PodFacts) -> Iterator[str]:
        for group in self._selectors.matching(pod.labels):
            covered = group.term.covers(pod.namespace, self._inventory.namespaces.labels(pod.namespace))
            if covered and (group.with_terminating or not pod.terminating):
                yield self.groups[group]

    def _room(self, held: Amounts, volumes: Mapping[str, int]) -> facts.Room:
        """`volumes` are attached ones, by driver."""
        seen = resources_of(held)
        other = {
            name: whole(n)
            for name, n in held.items()
            if n and name not in ("cpu", "memory", "pods", *seen.extended)
        }
        other |= {f"volumes of {driver}": count for driver, count in volumes.items()}
        named = (
            {self._names(name): int(min(n, MOST)) for name, n in each.items()}
            for each in (seen.extended, other)
        )
        return facts.Room(int(min(seen.cpu, MOST)), int(min(seen.memory, MOST)), min(seen.gpus, MOST), *named)

    def _pool(self, pool: rules.Pool) -> str:
        if pool not in self.pools:
            self.pools[pool] = self._names.digest(pool)
        return self.pools[pool]

    def _group(self, group: rules.Group) -> str:
        if group not in self.groups:
            self.groups[group] = self._names.digest(group)
            self._selectors.add(group, group.term.selector)
        return self.groups[group]

    def _rule(self, rule: rules.PodRule) -> facts.Rule:
        key = HOST
        if rule.key not in ("", HOSTNAME):
            self.keys.add(rule.key)
            key = self._names(rule.key)
        group, pool = (
            self._group(rule.group) if rule.group else "",
            None if rule.pool is None else self._pool(rule.pool),
        )
        return facts.Rule(
            rule.demand, group, key, rule.skew, pool, rule.min_domains, rule.weight, rule.default
        )


def _is_deployed(pod: Pod, controller: Workload | None) -> bool:
    """Without the ReplicaSet's object, the label that Deployments give is taken as the sign."""
    if not (
        pod.controller
        and pod.controller.kind == "ReplicaSet"
        and TEMPLATE_HASH in (pod.metadata.labels or ())
    ):
        return False
    return controller is None or (
        controller.controller is not None and controller.controller.kind == "Deployment"
    )


def _priority(pod: Pod) -> int:
    """A manifest that has not been through the API server has only the class's name."""
    if pod.spec.priority is None and pod.spec.priority_class_name in (
        "system-cluster-critical",
        "system-node-critical",
    ):
        return CRITICAL
    return min(max(pod.spec.priority or 0, -(2**31)), 2**31)


def _use(samples: Samples) -> tuple[list[int], list[int]]:
    """Return the millicores and the MiB."""
    cpu, memory = (samples.values[:, 1:] / [1, MIB]).clip(0, MOST).round().astype(int).T.tolist()
    return cpu, memory
