"""Podberth against real Kubernetes programs: the local control plane, the demo and the speed benchmarks."""
