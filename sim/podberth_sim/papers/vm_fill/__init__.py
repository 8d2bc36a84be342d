"""CVD-RL's experiment: VMs on NUMA machines."""
