expander:
  enabled: true
