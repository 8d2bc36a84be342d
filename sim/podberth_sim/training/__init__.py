"""Trainers, and what they share: checkpoints, validation and learning curves."""
