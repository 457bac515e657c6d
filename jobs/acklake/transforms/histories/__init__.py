"""Judges fault tests. Each is judged alone, and any number of them in the same few queries."""
