"""Acknowledged messages that are gone, or may be."""
