queue:
  enabled: true
  replicas: 1
  ageing: 30d
  deadline: never
  unfitDeadline: 0s
  placementTimeout: 10m
  modelConfigMap: queue-model
  extraArgs: [--lease-seconds=4]
  resources:
    limits:
      memory: 1Gi
podMonitor:
  enabled: true
dashboards:
  enabled: true
