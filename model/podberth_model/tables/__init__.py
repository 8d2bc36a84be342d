"""CSV files as people really save them: traces, node lists and prices."""
