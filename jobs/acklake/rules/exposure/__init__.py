"""Risks that a setting or a version brings."""
