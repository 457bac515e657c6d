"""Consumers that were moved, or not given their messages."""
