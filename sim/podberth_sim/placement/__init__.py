"""Placing pods on nodes in simulation: the engine, the policies and the scenarios."""
