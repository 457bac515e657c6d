"""What the rules and the readers of their tables agree on."""

# They describe settings, not events: there is no moment when all was well, and no trend counts them.
STANDING_RULES = ("fsync_exposure", "known_bug")
