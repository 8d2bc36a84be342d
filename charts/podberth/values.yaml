# active: Podberth places pods. shadow: placement is stock, and Podberth records what it would have chosen.
# "off": placement is stock, and the extender does not run.
mode: active
# A canary: act only in namespaces with these labels (as for kubectl -l), and shadow the rest.
namespaceSelector: ""
# Pods opt in with this spec.schedulerName. It also names the leader's Lease.
schedulerName: podberth
# One leads, and the others stand by with a warm cache.
replicas: 2
# The text of a price CSV, as from --set-file prices=prices.csv. Without it, prices are estimated.
prices: ""
# Price spot nodes as on-demand ones, so that pods are not drawn to them.
spotAsOnDemand: false
# Nodes that nothing removes, by their labels, as in pool=reserved. Emptying one saves nothing.
fixedNodes: ""
# A workload keeps its on-demand replicas, up to this many.
minOnDemand: 1

image:
  # The name that `make image` gives. Push the image to your registry, and put its name here.
  repository: podberth
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

model:
  # A model in the image. It is used unless configMap or volume is set.
  name: pack
  # A ConfigMap made from a model folder. A change to it is picked up with no restart.
  configMap: ""
  # Or any volume source, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}
  # The model's folder inside that volume.
  path: ""

extender:
  # false keeps image locality, at the cost of a second call for each pod.
  decideInFilter: true
  # Further flags of `podberth serve`, such as --usage-interval=30.
  extraArgs: []
  # No CPU limit: a throttled extender delays every pod.
  resources:
    requests:
      cpu: 250m
      memory: 640Mi
    limits:
      memory: 2Gi

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    # Default: the cluster's version, without the vendor's suffix.
    tag: ""
    pullPolicy: IfNotPresent
  # The share of the nodes that the extender is offered. 0 is kube-scheduler's own rule.
  percentageOfNodesToScore: 0
  # The limit on API calls, and so on bindings a second.
  qps: 50
  burst: 100
  extraArgs: []
  # No limits: while it is killed, no pod is bound.
  resources:
    requests:
      cpu: 100m
      memory: 256Mi

# The extender alone, for a kube-scheduler that you run yourself. There is one replica, so the ledger is whole.
extenderOnly:
  enabled: false
  # A Secret with tls.crt and tls.key, and ca.crt: the CA of kube-scheduler's client certificate.
  tlsSecret: ""
  # "::" in an IPv6 cluster.
  listenAddress: 0.0.0.0
  service:
    type: ClusterIP
    # A fixed address, for a kube-scheduler that cannot use the cluster's DNS.
    clusterIP: ""
    annotations: {}

# Gives new pods of the chosen namespaces the schedulerName. See docs/admission.md.
admission:
  enabled: false
  # matchLabels and matchExpressions. Default: namespaces with the label podberth.io/adopt=true.
  namespaceSelector: {}
  certManager:
    # Take the certificate from cert-manager. Otherwise the replicas make their own.
    enabled: false
    # Default: a self-signed Issuer of the chart's own.
    issuerRef: {}
  replicas: 2
  resources:
    requests:
      cpu: 100m
      memory: 160Mi
    limits:
      memory: 512Mi

# Saves the cluster's history to a volume, for `podberth-sim evaluate replay`. It only reads.
recorder:
  enabled: false
  # Store hashes in place of names.
  anonymize: false
  # Past this size the oldest part is deleted. Keep it under volumeSize.
  maxSize: 1Gi
  volumeSize: 2Gi
  # Default: the cluster's default class.
  storageClassName: ""
  # Further flags of `podberth record`, such as --usage-interval=30.
  extraArgs: []
  resources:
    requests:
      cpu: 50m
      memory: 256Mi
    limits:
      memory: 1Gi

# Moves running pods to cheaper nodes. See docs/repack.md.
repack:
  enabled: false
  # false is a dry run, whose role can only read. true also sets percentageOfNodesToScore to 100.
  apply: false
  # The price of a move, as the time of a typical node. A longer one evicts less and saves less.
  patience: 20m
  # Evict only at these times, in UTC, such as "Mon-Fri 22:00-06:00". Default: at any time.
  window: ""
  # The most moves at once.
  maxMoves: 20
  # true moves a workload's only pod even if that stops it, and false never. Default: if its new pod can start first.
  moveSingleReplicas: null
  # Also move the pods of running Jobs.
  moveJobs: false
  # true lets a plan have cheaper nodes started, and false never. Default: if their autoscaler is seen.
  startNodes: null
  # The image of the pods that start nodes, such as a pause image. Default: Podberth's own, which then sleeps.
  placeholderImage: ""
  replicas: 1
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 768Mi
    limits:
      memory: 2Gi

# Cluster Autoscaler's gRPC expander, which chooses the node group that grows.
expander:
  enabled: false
  # A Secret with tls.crt and tls.key, for the name of its Service. Default: that Service's own name.
  tlsSecret: ""
  replicas: 1
  resources:
    requests:
      cpu: 100m
      memory: 704Mi
    limits:
      memory: 2Gi

# The job queue. While it is off, a Job that was created suspended for it stays suspended.
queue:
  enabled: false
  replicas: 2
  # A job that has waited this long goes first. Choose several times the length of a long job.
  ageing: 24h
  # Any job is released after this wait, whether or not it fits; or never.
  deadline: 72h
  # The same for a job that fits no present node. auto lets an autoscaler see it at once.
  unfitDeadline: auto
  # A released Job that is not wholly placed by then is queued again.
  placementTimeout: 5m
  # Lets the queue create pods, so that a dry run can show what admission does to a Job's pod.
  dryRun: true
  # A ConfigMap made from a gpu-queue model folder. Default: the shipped model.
  modelConfigMap: ""
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 512Mi
    limits:
      memory: 2Gi

# Runs this cluster's Jobs in member clusters. See docs/dispatch.md.
dispatch:
  enabled: false
  # Only Jobs in these namespaces are sent. They must exist.
  namespaces: []
  # Each is {name, secret, labels}. The Secret's key "kubeconfig" holds the member's credentials.
  members: []
  # Seconds after which a cut-off member's Jobs go elsewhere, so that they may run twice. 0 is never.
  redispatchAfter: 0
  replicas: 2
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 384Mi

serviceAccount:
  create: true
  # Default: the release's full name.
  name: ""
rbac:
  create: true
podDisruptionBudget:
  enabled: true
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may read health and metrics. Empty means any.
  metricsFrom: []
  # Peers that may call the webhooks in extender-only mode. Empty means any with a client certificate.
  webhooksFrom: []

# Has the Prometheus Operator scrape Podberth.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
# Installs the alerts as a PrometheusRule.
alerts:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where you publish docs/operations.md. Each alert then links to its entry.
  runbookUrl: ""
# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Each takes a probe's settings, such as {timeoutSeconds: 30}, for every container. Start-up may take ten minutes.
probes:
  startup: {}
  liveness: {}
  readiness: {}

# Default: a class of the chart's own, above every workload, so that a full cluster still has its scheduler.
priorityClassName: ""
fullnameOverride: ""
podLabels: {}
podAnnotations: {}
# The user and group IDs may be changed, or set to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Default: replicas prefer different nodes and zones.
affinity: {}
topologySpreadConstraints: []
