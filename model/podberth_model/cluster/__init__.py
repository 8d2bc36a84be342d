"""The facts of a cluster, and all that is judged from them: what may move, where, and at what cost."""
