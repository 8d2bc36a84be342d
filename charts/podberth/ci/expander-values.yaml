expander:
  enabled: true
  tlsSecret: expander-tls
repack:
  enabled: true
  startNodes: true
  placeholderImage: registry.k8s.io/pause:3.10
dashboards:
  enabled: true
