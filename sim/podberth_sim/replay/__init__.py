"""Replays a recorded cluster under any policy, and trains on it. See docs/replay.md."""
