"""A cluster's history on disk. The recorder writes it, the simulator reads it; see docs/replay.md."""
