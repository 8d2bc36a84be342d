"""The one view of a cluster: its nodes and pods, their indexes, and the room that is free."""
