"""Clusters on the local control plane whose nodes come and go."""
