"""Plans moves of running pods. The simulator and the repacking controller share it."""
