# The chart replaces SCOPE with the release's job and namespace. Each alert has an entry in docs/operations.md
# and a test in tests.yaml.
- alert: PodberthNoLeader
  expr: absent(leader_election_master_status{SCOPE} == 1)
  for: 3m
  labels: {severity: critical}
  annotations:
    summary: No Podberth scheduler leads, so the pods that name it stay Pending.

- alert: PodberthExtenderDown
  expr: up{SCOPE, container="extender"} == 0 or absent(up{SCOPE, container="extender"})
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: An extender does not answer. If it is the leader's, pods are placed without it.

- alert: PodberthCacheNotSynced
  expr: podberth_ready{SCOPE} == 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: An extender cannot follow the cluster, and answers neutrally.

- alert: PodberthFallingBack
  expr: >-
    sum(rate(podberth_fallbacks_total{SCOPE, reason!="resource_claims"}[10m]))
    > 0.1 * sum(rate(podberth_request_duration_seconds_count{SCOPE}[10m]))
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: More than a tenth of the webhook calls get a fallback answer.

- alert: PodberthSlow
  expr: histogram_quantile(0.99, sum by (le) (rate(podberth_request_duration_seconds_bucket{SCOPE}[10m]))) > 0.1
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: One webhook call in a hundred takes over 100 ms. At 250 ms kube-scheduler goes on without it.

- alert: PodberthModelRefused
  expr: podberth_model_refused{SCOPE} == 1
  for: 2m
  labels: {severity: warning}
  annotations:
    summary: The model folder is bad. The old model serves, but only until the extender restarts.

- alert: PodberthUsageMissing
  expr: max(podberth_nodes_without_usage{SCOPE}) > 0.5 * max(podberth_nodes{SCOPE})
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Most nodes have no fresh usage sample, so Podberth cannot see them run hot.

- alert: PodberthOverruled
  expr: >-
    sum(increase(podberth_choices_total{SCOPE, mode="active", result="disagreed"}[30m]))
    > 10 + 0.25 * sum(increase(podberth_choices_total{SCOPE, mode="active"}[30m]))
  for: 30m
  labels: {severity: info}
  annotations:
    summary: More than a quarter of the pods go to another node than Podberth chose.

- alert: PodberthRepackStopped
  expr: max(podberth_repack_paused{SCOPE, reason=~"backoff|extender|usage"} and on (pod) podberth_repack_leader{SCOPE} == 1) == 1
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The repacker has stopped, because of a replacement that was not Ready, the extender, or missing usage.

- alert: PodberthRepackPurchasesFailing
  expr: sum(increase(podberth_repack_purchases_total{SCOPE, outcome!~"carried_through|changed"}[6h])) >= 2
  labels: {severity: warning}
  annotations:
    summary: The nodes that the repacker asks for do not come, or do not stay. See the Events PurchaseWithdrawn.

- alert: PodberthAdmissionPodsWaiting
  expr: max(podberth_admission_waiting_pods{SCOPE}) > 0
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: Pods were adopted before the scheduler went down, and stay Pending until it is back or they are deleted.
