# promtool tests of the rules as rendered for a release named podberth in the namespace podberth.
# tests/chart/test_alerts.py renders rules.yaml and runs them. Each case is healthy first, and then not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: the leader goes, and only another release has one
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="podberth", namespace="podberth", pod="a"}', values: 1x10 stale}
      - {series: 'leader_election_master_status{job="podberth", namespace="podberth", pod="b"}', values: 0x20}
      - {series: 'leader_election_master_status{job="podberth", namespace="other"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: PodberthNoLeader}
      - eval_time: 15m
        alertname: PodberthNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: podberth, namespace: podberth}
            exp_annotations:
              summary: No Podberth scheduler leads, so the pods that name it stay Pending.

  - name: one extender stops answering, and later every target is gone
    interval: 1m
    input_series:
      - {series: 'up{job="podberth", namespace="podberth", container="extender", pod="a"}', values: 1x10 0x10 stale}
      - {series: 'up{job="podberth", namespace="podberth", container="extender", pod="b"}', values: 1x21 stale}
    alert_rule_test:
      - {eval_time: 13m, alertname: PodberthExtenderDown}
      - eval_time: 20m
        alertname: PodberthExtenderDown
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth, container: extender, pod: a}
            exp_annotations: &down
              summary: An extender does not answer. If it is the leader's, pods are placed without it.
      - eval_time: 30m
        alertname: PodberthExtenderDown
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth, container: extender}
            exp_annotations: *down

  - name: a slow first list is fine, and a lasting loss is not
    interval: 1m
    input_series:
      - {series: 'podberth_ready{job="podberth", namespace="podberth"}', values: 0x4 1x10 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: PodberthCacheNotSynced}
      - eval_time: 30m
        alertname: PodberthCacheNotSynced
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth}
            exp_annotations:
              summary: An extender cannot follow the cluster, and answers neutrally.

  - name: pods with resource claims are fine, and a failing model is not
    interval: 1m
    input_series:
      - {series: 'podberth_request_duration_seconds_count{job="podberth", namespace="podberth"}', values: 0+100x60}
      - {series: 'podberth_fallbacks_total{job="podberth", namespace="podberth", reason="resource_claims"}', values: 0+50x60}
      - {series: 'podberth_fallbacks_total{job="podberth", namespace="podberth", reason="model"}', values: 0+5x30 170+20x29}
    alert_rule_test:
      - {eval_time: 30m, alertname: PodberthFallingBack}
      - eval_time: 60m
        alertname: PodberthFallingBack
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth}
            exp_annotations:
              summary: More than a tenth of the webhook calls get a fallback answer.

  - name: a tenth of the calls become slow
    interval: 1m
    input_series:
      - {series: 'podberth_request_duration_seconds_bucket{job="podberth", namespace="podberth", le="0.1"}', values: 0+100x30 3090+90x29}
      - {series: 'podberth_request_duration_seconds_bucket{job="podberth", namespace="podberth", le="0.25"}', values: 0+100x60}
      - {series: 'podberth_request_duration_seconds_bucket{job="podberth", namespace="podberth", le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: PodberthSlow}
      - eval_time: 60m
        alertname: PodberthSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth}
            exp_annotations:
              summary: One webhook call in a hundred takes over 100 ms. At 250 ms kube-scheduler goes on without it.

  - name: a folder caught half-written is fine, and a bad one is not
    interval: 1m
    input_series:
      - {series: 'podberth_model_refused{job="podberth", namespace="podberth"}', values: 0 1 0x5 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: PodberthModelRefused}
      - eval_time: 12m
        alertname: PodberthModelRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth}
            exp_annotations:
              summary: The model folder is bad. The old model serves, but only until the extender restarts.

  - name: a few new nodes without usage are fine, and most nodes are not
    interval: 1m
    input_series:
      - {series: 'podberth_nodes{job="podberth", namespace="podberth"}', values: 10x40}
      - {series: 'podberth_nodes_without_usage{job="podberth", namespace="podberth"}', values: 2x20 9x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: PodberthUsageMissing}
      - eval_time: 40m
        alertname: PodberthUsageMissing
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth, namespace: podberth}
            exp_annotations:
              summary: Most nodes have no fresh usage sample, so Podberth cannot see them run hot.

  - name: disagreeing in shadow mode is fine, and being overruled in active mode is not
    interval: 1m
    input_series:
      - {series: 'podberth_choices_total{job="podberth", namespace="podberth", mode="shadow", result="disagreed"}', values: 0+50x120}
      - {series: 'podberth_choices_total{job="podberth", namespace="podberth", mode="active", result="agreed"}', values: 0+10x120}
      - {series: 'podberth_choices_total{job="podberth", namespace="podberth", mode="active", result="disagreed"}', values: 0+1x60 70+10x59}
    alert_rule_test:
      - {eval_time: 60m, alertname: PodberthOverruled}
      - eval_time: 120m
        alertname: PodberthOverruled
        exp_alerts:
          - exp_labels: {severity: info, job: podberth, namespace: podberth}
            exp_annotations:
              summary: More than a quarter of the pods go to another node than Podberth chose.

  - name: a dry run and a closed window are fine, and a repacker that has backed off is not
    interval: 1m
    input_series:
      - {series: 'podberth_repack_leader{job="podberth-repack", namespace="podberth", pod="a"}', values: 1x40}
      - {series: 'podberth_repack_paused{job="podberth-repack", namespace="podberth", pod="a", reason="window"}', values: 1x40}
      - {series: 'podberth_repack_paused{job="podberth-repack", namespace="podberth", pod="a", reason="backoff"}', values: 0x20 1x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: PodberthRepackStopped}
      - eval_time: 35m
        alertname: PodberthRepackStopped
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth-repack, namespace: podberth}
            exp_annotations:
              summary: The repacker has stopped, because of a replacement that was not Ready, the extender, or missing usage.

  - name: pods wait through a change of leader, and then for a scheduler that stays down
    interval: 30s
    input_series:
      - {series: 'podberth_admission_waiting_pods{job="podberth-admission", namespace="podberth"}', values: 0 0 3 0x6 2x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: PodberthAdmissionPodsWaiting}
      - eval_time: 8m
        alertname: PodberthAdmissionPodsWaiting
        exp_alerts:
          - exp_labels: {severity: critical, job: podberth-admission, namespace: podberth}
            exp_annotations:
              summary: Pods were adopted before the scheduler went down, and stay Pending until it is back or they are deleted.

  - name: purchases that a changing cluster ends are fine, and nodes that do not come are not
    interval: 10m
    input_series:
      - {series: 'podberth_repack_purchases_total{job="podberth-repack", namespace="podberth", outcome="changed"}', values: 0+1x12}
      - {series: 'podberth_repack_purchases_total{job="podberth-repack", namespace="podberth", outcome="no_node"}', values: 0x3 1x4 2x4}
    alert_rule_test:
      - {eval_time: 60m, alertname: PodberthRepackPurchasesFailing}
      - eval_time: 110m
        alertname: PodberthRepackPurchasesFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: podberth-repack, namespace: podberth}
            exp_annotations:
              summary: The nodes that the repacker asks for do not come, or do not stay. See the Events PurchaseWithdrawn.
