"""Which node gets a pod. The extender and the simulator both decide with this."""
