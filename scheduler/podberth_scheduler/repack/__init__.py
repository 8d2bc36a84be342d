"""The repacker: moves running pods to cheaper nodes, for Pending GPU pods, and off hot nodes."""
