"""`podberth-sim bench`: the extender's speed and memory. docs/performance.md gives the method."""
