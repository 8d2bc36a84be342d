"""Cluster Autoscaler's gRPC expander, which chooses the node group that grows."""
