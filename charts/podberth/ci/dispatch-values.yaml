dispatch:
  enabled: true
  namespaces: [default]
  members:
    - name: east
      secret: east-kubeconfig
      labels: {region: us}
    - name: west
      secret: west-kubeconfig
  redispatchAfter: 1800
  extraArgs: [--max-defer=0]
