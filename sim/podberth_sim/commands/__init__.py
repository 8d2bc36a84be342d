"""One module for each `podberth-sim` command."""
