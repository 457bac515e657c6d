"""What the rules are shown of a capture, and what is remembered for the next."""
