"""The self-contained HTML page behind `--report`."""
