fixedNodes: pool in (reserved, owned)
recorder:
  enabled: true
  anonymize: true
  storageClassName: standard
  extraArgs: [--usage-interval=30]
