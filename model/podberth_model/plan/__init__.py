"""Plans moves of running pods. The repacker, `assess` and the simulator share it."""
