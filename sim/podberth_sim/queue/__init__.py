"""Simulated job queues: engines, baselines, workloads, and what trainers need of them."""
