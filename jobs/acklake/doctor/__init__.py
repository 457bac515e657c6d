"""Checks all that a deployment depends on."""
