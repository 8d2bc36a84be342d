"""Kubernetes as it is on the wire: its objects, quantities and selectors, and the API client."""
