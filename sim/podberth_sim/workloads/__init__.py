"""Generated workloads, which are all that a shipped model is trained on."""
