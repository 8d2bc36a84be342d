# The default values of the chart in release 8a3b8a9.
mode: active
namespaceSelector: ''
schedulerName: podberth
replicas: 2
prices: ''
spotAsOnDemand: false
image: {repository: podberth, tag: '', digest: '', pullPolicy: IfNotPresent}
imagePullSecrets: []
model:
  name: pack
  configMap: ''
  volume: {}
  path: ''
extender:
  decideInFilter: true
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 640Mi}
    limits: {memory: 2Gi}
scheduler:
  image: {repository: registry.k8s.io/kube-scheduler, tag: '', pullPolicy: IfNotPresent}
  percentageOfNodesToScore: 0
  qps: 50
  burst: 100
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
extenderOnly:
  enabled: false
  tlsSecret: ''
  listenAddress: 0.0.0.0
  service:
    type: ClusterIP
    clusterIP: ''
    annotations: {}
admission:
  enabled: false
  namespaceSelector: {}
  certManager:
    enabled: false
    issuerRef: {}
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 512Mi}
recorder:
  enabled: false
  anonymize: false
  maxSize: 1Gi
  volumeSize: 2Gi
  storageClassName: ''
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}
repack:
  enabled: false
  apply: false
  patience: 1h
  window: ''
  maxMoves: 20
  moveSingleReplicas: false
  moveJobs: false
  replicas: 1
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 640Mi}
    limits: {memory: 2Gi}
queue:
  enabled: false
  replicas: 2
  ageing: 24h
  deadline: 72h
  unfitDeadline: never
  placementTimeout: 5m
  dryRun: true
  modelConfigMap: ''
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
dispatch:
  enabled: false
  namespaces: []
  members: []
  redispatchAfter: 0
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 384Mi}
serviceAccount: {create: true, name: ''}
rbac: {create: true}
podDisruptionBudget: {enabled: true}
networkPolicy:
  enabled: true
  metricsFrom: []
  webhooksFrom: []
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
  disabled: []
  runbookUrl: ''
dashboards:
  enabled: false
  labels: {grafana_dashboard: '1'}
  annotations: {}
probes:
  startup: {}
  liveness: {}
  readiness: {}
priorityClassName: ''
fullnameOverride: ''
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
topologySpreadConstraints: []
