admission:
  enabled: true
probes:
  liveness: {timeoutSeconds: 30}
podMonitor:
  enabled: true
alerts:
  enabled: true
