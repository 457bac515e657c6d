"""Copies of the folders in which servers keep their streams."""
