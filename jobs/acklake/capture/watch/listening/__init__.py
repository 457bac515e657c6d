"""Hears what servers announce, and works out through which times nothing can have been missed."""
