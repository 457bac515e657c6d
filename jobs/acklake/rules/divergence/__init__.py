"""Replicas that differ, and which of them is at fault."""
