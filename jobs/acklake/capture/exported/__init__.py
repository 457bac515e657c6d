"""Captures that leave one lake and come into another."""
