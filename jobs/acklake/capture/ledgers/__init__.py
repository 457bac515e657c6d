"""Publishers' own records of their acks."""
