"""The topology spread constraints that kube-scheduler applies to a pod."""

from podberth_model.cluster.spreading import HOST_SKEW, ZONE_SKEW
from podberth_scheduler.kube.objects import HOSTNAME, ZONE, Expression, Pod, SpreadConstraint
from podberth_scheduler.kube.selectors import Selector, equal_to, selector_of
from podberth_scheduler.state.namespaces import Services
from podberth_scheduler.state.pod_index import CONTROLLER_LABEL, spreading_controller

PREFERRED = "ScheduleAnyway"
DEFAULTS = (SpreadConstraint(HOSTNAME, HOST_SKEW, PREFERRED), SpreadConstraint(ZONE, ZONE_SKEW, PREFERRED))

Spreading = list[tuple[SpreadConstraint, Selector]]  # Each constraint, and the pods that it counts.


def spreading_of(pod: Pod, services: Services) -> Spreading:
    labels = pod.metadata.labels or {}

    def counted(own: SpreadConstraint) -> Selector:
        same = {key: labels[key] for key in own.match_label_keys or () if key in labels}
        return selector_of(own.label_selector) + equal_to(same)

    if pod.spec.topology_spread_constraints:  # Any constraint, even a hard one, ends the defaults.
        return [(own, counted(own)) for own in pod.spec.topology_spread_constraints]
    siblings = services.selector_for(pod.metadata.namespace, labels)
    if controller := spreading_controller(pod):
        siblings += (Expression(CONTROLLER_LABEL, "In", (controller,)),)
    return [(constraint, siblings) for constraint in DEFAULTS] if siblings else []
