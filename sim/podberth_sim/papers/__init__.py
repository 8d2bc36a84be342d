"""The published experiments that no controller runs."""
