"""Which cluster gets a job. The simulator and the dispatcher both decide with this."""
