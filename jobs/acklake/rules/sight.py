from enum import IntEnum


class Sight(IntEnum):
    """How well a capture saw a stream. A finding names the sight that it takes to show its problem mended."""

    PARTIAL = 0
    WHOLE = 1  # every replica was read
    COMPARED = 2  # and their counters are consistent with holding the same messages
    IDENTICAL = 3  # and they are the same
    SCRUBBED = 4  # every replica served its messages, with those that had differed
    REPLACED = 5  # the range was scrubbed, the copies at fault were rebuilt, or the same messages came back
