prices: |
  instance_type,hourly_price
  dear,1
  cheap,0.2
fixedNodes: pool=reserved
repack:
  enabled: true
  apply: true
  patience: 0s
  window: Mon-Sun 00:00-24:00
  extraArgs: [--interval=0.5, --lease-seconds=4]
podMonitor:
  enabled: true
alerts:
  enabled: true
dashboards:
  enabled: true
