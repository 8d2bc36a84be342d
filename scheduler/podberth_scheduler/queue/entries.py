"""A queued Job or gated pod, in the terms that the two share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from podberth_scheduler.kube.admission import Admission, Admitted
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import Pod, PriorityClass, Toleration
from podberth_scheduler.queue.durations import Estimate, group_of, history_of, read_hint
from podberth_scheduler.queue.marks import Record, gated, is_queued_job, is_queued_pod, record_of
from podberth_scheduler.queue.view import Snapshot
from podberth_scheduler.state.room import Needs, Room

UNKNOWN_DURATION = 3600.0


@dataclass(frozen=True, eq=False)
class Entry:
    item: Job | Pod
    record: Record
    admitted: Admitted
    needs: Needs
    count: int  # of pods that run together
    pods: Sequence[Pod]  # those that exist
    priority: int
    preempts: bool
    lacks_class: bool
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
        return self.item.created

    @property
    def held(self) -> bool:
        return self.item.spec.suspend if isinstance(self.item, Job) else gated(self.item)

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
        return max(self.count - sum(bool(pod.spec.node_name) for pod in self.pods), 0)


def unsteered(job: Job) -> Job:
    """A Job that is queued again still has the node affinity of its last release, until the next one."""
    record, template = record_of(job), job.spec.template
    if record.released or not record.steered:
        return job
    affinity = template["spec"].get("affinity", {})
    affinity = affinity | {"nodeAffinity": record.own_of(affinity.get("nodeAffinity", {}))}
    template = template | {"spec": template["spec"] | {"affinity": affinity}}
    return replace(job, spec=replace(job.spec, template=template))


def needs_of(admitted: Admitted, snapshot: Snapshot) -> Needs:
    requests, eligibility = Needs.of(admitted.pod, snapshot.requests(admitted.pod))
    if not admitted.checked:  # Assume the usual plugin, which tolerates a taint that is named for a device.
        added = tuple(Toleration(device, operator="Exists") for device in eligibility.devices)
        eligibility = eligibility._replace(tolerations=eligibility.tolerations + added)
    return Needs(requests, eligibility)


def _priority_class(name: str | None, classes: Iterable[PriorityClass]) -> PriorityClass | None:
    found = (each for each in classes if (each.metadata.name == name if name else each.global_default))
    return next(found, None if name else PriorityClass())


def entries_of(snapshot: Snapshot, admission: Admission | None = None) -> list[Entry]:
    """Return the unfinished Jobs and pods of the queue, oldest first."""
    jobs = {job.metadata.uid: job for job in snapshot.jobs if is_queued_job(job)}
    history, owned = history_of(jobs.values()), defaultdict(list)
    items: list[Job | Pod] = [job for job in jobs.values() if not job.finished]
    for pod in snapshot.pods:
        owner = next((each.uid for each in pod.metadata.owner_references or () if each.uid in jobs), None)
        if owner:
            owned[owner].append(pod)
        elif is_queued_pod(pod):
            items.append(pod)
    items = [item for item in items if not item.metadata.deletion_timestamp]
    # A running Job's own pods show what admission does. For the others, the API server is asked.
    unseen = [
        unsteered(j) for j in items if isinstance(j, Job) and (j.spec.suspend or not owned[j.metadata.uid])
    ]
    answers = (
        admission.refresh(unseen) if admission else {job.metadata.uid: Admitted(job.pod) for job in unseen}
    )

    entries = []
    for item in items:
        pods = owned[item.metadata.uid] if isinstance(item, Job) else [item]
        admitted = answers.get(item.metadata.uid) or Admitted(pods[0], checked=True)
        pod, estimate, problem = admitted.pod, history.get(group_of(item), {"": UNKNOWN_DURATION}), ""
        if hint := item.annotations.duration or pod.annotations.duration:
            try:
                estimate = read_hint(hint)
            except ValueError as error:
                problem = str(error)
        found = _priority_class(pod.spec.priority_class_name, snapshot.classes)
        policy = pod.spec.preemption_policy or (found.preemption_policy if found else "")
        entries.append(
            Entry(
                item=item,
                record=record_of(item),
                admitted=admitted,
                needs=needs_of(admitted, snapshot),
                count=item.pods_at_once if isinstance(item, Job) else 1,
                pods=pods,
                priority=pod.spec.priority or (found.value if found else 0),
                preempts=policy != "Never",
                lacks_class=not (found or pod is item),
                estimate=estimate,
                hint_problem=problem,
            )
        )
    return sorted(entries, key=lambda entry: (entry.submitted, entry.name))


def room_for(snapshot: Snapshot, entries: Iterable[Entry]) -> Room:
    return Room(snapshot.nodes, snapshot.bound, (entry.needs for entry in entries))


def worst_wait(snapshot: Snapshot, entries: Iterable[Entry]) -> float:
    """Return the longest wait of a job that was released in its turn, among those that still exist."""
    items = [*snapshot.jobs, *(entry.item for entry in entries if entry.kind == "Pod")]
    records = ((record_of(item), item.created) for item in items)
    waits = [record.released - created for record, created in records if record.reason in ("fits", "overdue")]
    return max([0.0, *waits])
