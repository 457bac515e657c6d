"""After an incident: its evidence in one archive, and what to send again."""
