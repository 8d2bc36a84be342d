"""Models of the tools that add, drain and remove nodes."""
