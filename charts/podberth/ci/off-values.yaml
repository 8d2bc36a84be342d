# Unquoted, as people write it.
mode: off
podMonitor:
  enabled: true
alerts:
  enabled: true
