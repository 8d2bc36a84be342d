"""`podberth record`: saves a cluster's history, or converts a snapshot, for the simulator to replay."""
