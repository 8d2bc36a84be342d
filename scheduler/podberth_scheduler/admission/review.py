"""Which pods are adopted, and the answer to the API server. No answer refuses a pod."""

import base64
from enum import StrEnum

import msgspec

from podberth_scheduler.admission.settings import Settings
from podberth_scheduler.kube.objects import ADOPTED_MARK, DECODE_ERRORS, Json, Object, Pod, Struct

MAX_BODY_BYTES = 4 * 2**20  # The API server takes objects of up to 3 MiB.


class Outcome(StrEnum):
    ADOPTED = "adopted"
    NO_LEADER = "no_leader"
    SYSTEM_NAMESPACE = "system_namespace"
    DAEMON_SET = "daemon_set"
    OTHER_SCHEDULER = "other_scheduler"
    HAS_NODE = "has_node"
    OPTED_OUT = "opted_out"
    NOT_A_NEW_POD = "not_a_new_pod"
    UNREADABLE = "unreadable"


class _Kind(Struct, frozen=True):
    kind: str = ""


class Request(Struct, frozen=True):
    uid: str
    kind: _Kind = _Kind()
    namespace: str = ""
    operation: str = ""
    dry_run: bool | None = None
    object: msgspec.Raw = msgspec.Raw(b"null")


class Review(Struct, frozen=True):
    request: Request


def judge(request: Request, settings: Settings, *, has_leader: bool) -> Outcome:
    if (request.kind.kind, request.operation) != ("Pod", "CREATE"):  # The field cannot change later.
        return Outcome.NOT_A_NEW_POD
    try:
        pod = msgspec.json.decode(request.object, type=Pod)
    except DECODE_ERRORS:
        return Outcome.UNREADABLE
    reasons = {
        Outcome.SYSTEM_NAMESPACE: request.namespace in ("kube-system", settings.lease_namespace),
        Outcome.DAEMON_SET: any(each.kind == "DaemonSet" for each in pod.metadata.owner_references or ()),
        # The API server fills in the default before it calls webhooks.
        Outcome.OTHER_SCHEDULER: pod.spec.scheduler_name not in ("", "default-scheduler"),
        Outcome.HAS_NODE: bool(pod.spec.node_name),
        Outcome.OPTED_OUT: pod.opted_out,
        Outcome.NO_LEADER: not has_leader,
    }
    return next((outcome for outcome, applies in reasons.items() if applies), Outcome.ADOPTED)


def answer(request: Request, outcome: Outcome, scheduler_name: str) -> Json:
    response: Json = {"uid": request.uid, "allowed": True}
    if outcome is Outcome.ADOPTED:
        # The mark tells an adopted pod from one whose template names the scheduler.
        mark: Json = {"path": "/metadata/annotations", "value": {ADOPTED_MARK: "true"}}
        if msgspec.json.decode(request.object, type=Object).metadata.annotations is not None:
            mark = {"path": f"/metadata/annotations/{ADOPTED_MARK.replace('/', '~1')}", "value": "true"}
        changes = {"path": "/spec/schedulerName", "value": scheduler_name}, mark
        patch = msgspec.json.encode([{"op": "add", **change} for change in changes])
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
