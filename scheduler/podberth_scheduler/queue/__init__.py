"""The job queue's controller: it holds suspended Jobs and gated pods, and releases each in its turn."""
