"""What only one kind of evidence needs."""
