"""The live side: the scheduler extender and its view of the cluster."""
