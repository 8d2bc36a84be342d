# The default values of the chart in release 4d65671.
mode: active
namespaceSelector: ''
schedulerName: podberth
replicas: 2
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
queue:
  enabled: false
  replicas: 2
  ageing: 24h
  deadline: 72h
  placementTimeout: 5m
  modelConfigMap: ''
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 640Mi}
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
