podMonitor:
  enabled: true
  labels: {release: prometheus}
alerts:
  enabled: true
  labels: {release: prometheus}
dashboards:
  enabled: true
  annotations: {grafana_folder: Podberth}
networkPolicy:
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
