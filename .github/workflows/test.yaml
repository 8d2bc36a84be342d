name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11", cache: pip}
      - run: .ci/run

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0}  # One check installs an earlier commit's chart.
      - uses: actions/setup-python@v6
        with: {python-version: "3.11", cache: pip}
      - run: make kind-up
      - run: make kind-test
      - name: Show the cluster
        if: failure()
        env:
          KUBECONFIG: build/kind.kubeconfig
        run: |
          .tools/bin/kubectl get pods --all-namespaces -o wide
          .tools/bin/kubectl -n podberth describe pods
          .tools/bin/kubectl -n podberth logs -l app.kubernetes.io/name=podberth --all-containers --prefix --tail=200
      - if: always()
        run: make kind-down
