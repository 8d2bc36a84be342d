"""From a cluster as it is to a verdict in money."""
