"""`podberth dispatch`: runs a hub cluster's Jobs in member clusters."""
