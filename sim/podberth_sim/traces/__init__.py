"""Readers for public traces and for users' own workloads."""
