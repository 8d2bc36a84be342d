"""A queued Job or gated pod, in the terms that the two share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podberth_scheduler.kube.objects import Affinity, NodeAffinity, NodeTerm, NodeTerms, Toleration
from podberth_scheduler.kube.requests import pod_requests
from podberth_scheduler.kube.selectors import required_node_terms
from podberth_scheduler.queue import objects
from podberth_scheduler.queue.durations import Estimate, group_of, history_of, read_hint
from podberth_scheduler.queue.objects import Job, Node, Pod, PriorityClass, Record

UNKNOWN_DURATION = 3600.0


class Seen(NamedTuple):
    """The cluster at one moment."""

    nodes: Sequence[Node]
    pods: Sequence[Pod]
    jobs: Sequence[Job]
    classes: Sequence[PriorityClass]


class Shape(NamedTuple):
    """What decides where one pod may go."""

    requests: tuple[tuple[str, int], ...]
    terms: tuple[NodeTerm, ...]
    tolerations: tuple[Toleration, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    item: Job | Pod
    record: Record
    shape: Shape
    count: int  # of pods that run together
    pods: Sequence[Pod]  # those that exist
    priority: int
    preempts: bool
    missing_class: str
    estimate: Estimate
    hint_problem: str

    @property
    def uid(self) -> str:
        return self.item.metadata.uid

    @property
    def name(self) -> str:
        return f"{self.item.metadata.namespace}/{self.item.metadata.name}"

    @property
    def kind(self) -> str:
        return "Job" if isinstance(self.item, Job) else "Pod"

    @property
    def submitted(self) -> float:
        created = self.item.metadata.creation_timestamp
        return created.timestamp() if created else 0.0

    @property
    def held(self) -> bool:
        return self.item.spec.suspend if isinstance(self.item, Job) else self.item.gated

    @property
    def waiting(self) -> bool:
        """A Job that somebody else suspended after its release is theirs to resume."""
        return self.held and not self.record.released

    @property
    def running(self) -> bool:
        return not self.held and bool(self.record.released)

    @property
    def unbound(self) -> int:
        """How many of its pods have no node yet, whether or not they exist."""
        count = self.count
        if isinstance(self.item, Job) and self.item.spec.completions is None and self.item.status.succeeded:
            count = len(self.pods)  # after one success, such a Job makes no more pods
        return max(count - sum(bool(pod.spec.node_name) for pod in self.pods), 0)


def shape_of(pod: Pod, record: Record) -> Shape:
    spec = pod.spec
    if record.steered and not record.released:
        own = msgspec.convert(record.own_affinity or {}, NodeTerms)
        spec = replace(spec, affinity=Affinity(NodeAffinity(own)))
    requests = tuple(sorted(each for each in pod_requests(replace(pod, spec=spec)).items() if each[1]))
    return Shape(requests, required_node_terms(spec), spec.tolerations or ())


def _priority_class(name: str, classes: Iterable[PriorityClass]) -> PriorityClass | None:
    found = (each for each in classes if (each.metadata.name == name if name else each.global_default))
    return next(found, None if name else PriorityClass())


def entries_of(seen: Seen) -> list[Entry]:
    """Return the unfinished Jobs and pods of the queue, oldest first."""
    jobs = {job.metadata.uid: job for job in seen.jobs if objects.is_queued_job(job)}
    history, owned = history_of(jobs.values()), defaultdict(list)
    items: list[Job | Pod] = [job for job in jobs.values() if not job.finished]
    for pod in seen.pods:
        owner = next((each.uid for each in pod.metadata.owner_references or () if each.uid in jobs), None)
        if owner:
            owned[owner].append(pod)
        elif objects.is_queued_pod(pod):
            items.append(pod)

    entries = []
    for item in items:
        if item.metadata.deletion_timestamp:
            continue
        pod, record = item.spec.template if isinstance(item, Job) else item, objects.record_of(item)
        estimate, problem = history.get(group_of(item), {"": UNKNOWN_DURATION}), ""
        if hint := item.annotation(objects.DURATION) or pod.annotation(objects.DURATION):
            try:
                estimate = read_hint(hint)
            except ValueError as error:
                problem = str(error)
        found = _priority_class(pod.spec.priority_class_name, seen.classes)
        policy = pod.spec.preemption_policy or (found.preemption_policy if found else "")
        entries.append(
            Entry(
                item=item,
                record=record,
                shape=shape_of(pod, record),
                count=item.pods_at_once if isinstance(item, Job) else 1,
                pods=owned[item.metadata.uid] if isinstance(item, Job) else [item],
                priority=pod.spec.priority or (found.value if found else 0),
                preempts=policy != "Never",
                missing_class="" if found or pod is item else pod.spec.priority_class_name,
                estimate=estimate,
                hint_problem=problem,
            )
        )
    return sorted(entries, key=lambda entry: (entry.submitted, entry.name))


def worst_wait(seen: Seen, entries: Iterable[Entry]) -> float:
    """Return the longest wait of a job that was released in its turn, among those that still exist."""
    items = [*seen.jobs, *(entry.item for entry in entries if entry.kind == "Pod")]
    waits = [
        record.released - created.timestamp()
        for item in items
        if (record := objects.record_of(item)).reason in ("fits", "overdue")
        and (created := item.metadata.creation_timestamp)
    ]
    return max([0.0, *waits])
