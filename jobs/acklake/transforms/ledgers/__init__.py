"""Holds publishers' acks against snapshots and against each other."""
