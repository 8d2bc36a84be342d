"""The simulated fleet: workloads, the engine and its policies, and training."""
