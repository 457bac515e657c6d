"""Monitoring replies and reports that somebody saved or pasted."""
