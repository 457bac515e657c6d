"""What a capture says, as typed rows. Plain Python, so that the driver and the executors run the same code."""
