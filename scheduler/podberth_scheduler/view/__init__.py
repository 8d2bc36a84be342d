"""Podberth's view of the cluster: the cache, its indexes, the ledger, usage and soft preferences."""
