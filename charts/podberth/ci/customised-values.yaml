namespaceSelector: team in (a,b),!frozen
schedulerName: packer
replicas: 3
prices: |
  instance_type,hourly_price
  m6i.xlarge,0.192
spotAsOnDemand: true
fullnameOverride: packer
image:
  repository: registry.example.com:5000/platform/podberth
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{name: registry}]
model:
  volume:
    persistentVolumeClaim: {claimName: models, readOnly: true}
  path: current
extender:
  decideInFilter: false
  extraArgs: [--usage-interval=30]
scheduler:
  image: {tag: v1.33.5}
  percentageOfNodesToScore: 40
  qps: 200
  burst: 400
  extraArgs: [-v=2]
serviceAccount: {create: false, name: scheduler}
rbac: {create: false}
podDisruptionBudget: {enabled: false}
networkPolicy: {enabled: false}
priorityClassName: system-cluster-critical
podLabels: {team: platform}
podAnnotations: {example.com/owner: platform}
podSecurityContext: {runAsUser: null, runAsGroup: null}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: pool, operator: In, values: [system]}]
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    labelSelector:
      matchLabels: {app.kubernetes.io/name: podberth}
