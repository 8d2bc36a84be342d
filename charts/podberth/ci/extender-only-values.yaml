extenderOnly:
  enabled: true
  tlsSecret: podberth-tls
  service:
    clusterIP: 10.96.0.88
networkPolicy:
  webhooksFrom:
    - ipBlock: {cidr: 10.0.0.0/24}
podMonitor:
  enabled: true
alerts:
  enabled: true
